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
    default: ${workspace.current_user.userName}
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
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/${bundle.target}
    variables:
      config: ${workspace.file_path}/jobs/configs/prod.yml
