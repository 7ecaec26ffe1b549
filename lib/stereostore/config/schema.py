"""The config's JSON schema, for editors: python -m stereostore.config.schema > conf/schema.json"""

import json

from stereostore.config import Config


def schema() -> dict:
    return Config.model_json_schema()


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
