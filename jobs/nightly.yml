# To publish a night that a gate blocked: databricks bundle run nightly --params options=--accept
resources:
  jobs:
    nightly:
      name: stereostore nightly
      max_concurrent_runs: 1
      timeout_seconds: 14400
      schedule:
        quartz_cron_expression: 0 0 2 * * ?
        timezone_id: UTC
      email_notifications:
        on_failure:
          - ${var.notify}
      parameters:
        - name: date
          default: "{{job.start_time.iso_datetime}}"
        - name: options
          default: ""
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: run
          job_cluster_key: main
          max_retries: 2
          min_retry_interval_millis: 600000
          libraries:
            - requirements: ./requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: stereostore
            entry_point: task
            parameters: [run, "${var.config}", "--date={{job.parameters.date}} {{job.parameters.options}}"]
