# A Databricks Asset Bundle. docs/platforms.md says what to put in, and which privileges the jobs need.
bundle:
  name: stereostore

include:
  - jobs/*.yml

artifacts:
  stereostore:
    type: whl
    build: python3 -m pip wheel --no-deps --wheel-dir dist .
    path: .

variables:
  config:
    description: The store's config, as a path that the cluster can open
  notify:
    description: The e-mail address that hears of failures
  node_type:
    description: A node type of your cloud with 32 GB or more
    default: i3.xlarge
  cluster:
    type: complex
    default:
      spark_version: 17.3.x-scala2.13
      node_type_id: ${var.node_type}
      num_workers: 2
      data_security_mode: SINGLE_USER

targets:
  dev:
    mode: development
    default: true
    variables:
      config: ${workspace.file_path}/jobs/configs/dev.yml
      notify: ${workspace.current_user.userName}
  prod:
    # Nothing here depends on who deploys, so everyone updates the same jobs.
    mode: production
    workspace:
      root_path: /Workspace/Production/${bundle.name}
    run_as:
      service_principal_name: 00000000-0000-0000-0000-000000000000 # your service principal's application id
    permissions:
      - group_name: stereostore-operators # the group that deploys and runs the jobs
        level: CAN_MANAGE
      - service_principal_name: 00000000-0000-0000-0000-000000000000 # the same id: it reads the wheel and the config
        level: CAN_VIEW
    variables:
      config: ${workspace.file_path}/jobs/configs/prod.yml
      notify: stereostore-operators@example.com
