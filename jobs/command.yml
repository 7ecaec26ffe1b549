# Any other command, run by hand and never retried:
#   databricks bundle run command --params command=promote,options=--accept
#   databricks bundle run command --params command=rollback
#   databricks bundle run command --params 'command=forget,options=--table main.shop.erasure_requests'
#   databricks bundle run command --params 'command=backtest,options=--out /Volumes/main/shop/reports/backtest'
resources:
  jobs:
    command:
      name: stereostore command
      max_concurrent_runs: 1
      timeout_seconds: 14400
      email_notifications:
        on_failure:
          - ${var.notify}
      parameters:
        - name: command
          default: releases
        - name: options
          default: ""
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: command
          job_cluster_key: main
          libraries:
            - requirements: ./requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: stereostore
            entry_point: task
            parameters: ["{{job.parameters.command}}", "${var.config}", "{{job.parameters.options}}"]
