# Run by hand. It leaves a candidate and prints what would move; `promote` is a person's decision.
resources:
  jobs:
    refit:
      name: stereostore refit
      max_concurrent_runs: 1
      timeout_seconds: 7200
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
        - task_key: refit
          job_cluster_key: main
          libraries:
            - requirements: ./requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: stereostore
            entry_point: stereostore
            parameters: [refit, "${var.config}", "--date={{job.parameters.date}}"]
        - task_key: diff
          depends_on:
            - task_key: refit
          job_cluster_key: main
          libraries:
            - requirements: ./requirements.txt
            - whl: ../dist/*.whl
          python_wheel_task:
            package_name: stereostore
            entry_point: stereostore
            parameters: [diff, "${var.config}"]
