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
      job_clusters:
        - job_cluster_key: main
          new_cluster: ${var.cluster}
      tasks:
        - task_key: run
          job_cluster_key: main
          libraries:
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: stereostore
            entry_point: stereostore
            parameters: [run, "${var.config}", "--date={{job.parameters.date}}"]
