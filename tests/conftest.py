import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["servers", "texts"]
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", AWS_EC2_METADATA_DISABLED="true")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    from stereostore.spark import local
    from stereostore.spark.session import session

    options = {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    if any("s3_spark" in test.fixturenames for test in request.session.items):
        options["spark.driver.extraClassPath"] = os.pathsep.join(map(str, local.jar_paths(local.S3)))
    return session(options)


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which may not be redistributed and so lie beside the project."""
    folder = Path(os.environ.get("STEREOSTORE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder


@pytest.fixture(scope="session")
def trained(spark, tmp_path_factory):
    """A shop with friends and every kind of shop rule, after its first night. Tests leave it as it is."""
    from shop import Shop

    shop = Shop(tmp_path_factory.mktemp("trained") / "la boutique {é}", spark, items=300, users=500, interactions=5000)
    shop.befriend(800)
    items, settings = shop.source("items"), shop.settings()
    shop.replace("items", items.assign(stocked=items.index % 7 > 0, product=items.index // 2).iloc[3:])
    rules = {"available": "stocked", "variant_of": "product"}
    shop.configure(items=settings["items"] | rules, model={"liked_from": 2})
    shop.first = shop.run(date="2025-01-01")
    return shop
