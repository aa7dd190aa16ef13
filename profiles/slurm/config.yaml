# Your site's settings go here, and nowhere else. Left out, they are the cluster's defaults.
default-resources:
  # slurm_account: my-account
  # slurm_partition: my-partition
  mem_mb: 2000

executor: slurm
jobs: 50
cores: 2 # for each job, and for each group of small jobs
retries: 2 # each with 1.5 times the memory and twice the time; costly jobs resume
latency-wait: 60
keep-going: true
group-components: {data: 20, verdicts: 4}
slurm-status-command: squeue # works without accounting, where sacct never sees a failure
slurm-init-seconds-before-status-checks: 10
