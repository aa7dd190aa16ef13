# Your site's settings go here, and nowhere else. Left out, they are the cluster's defaults.
default-resources:
  # slurm_account: my-account
  # slurm_partition: my-partition
  mem_mb: 2000

executor: slurm
jobs: 50
cores: 2 # for each job, and for each group of small jobs
retries: 2 # each with 1.5 times the memory and twice the time, up to compute.max_hours
latency-wait: 60
keep-going: true
group-components: {data: 20, verdicts: 4}
slurm-requeue: true # lets work go on after a time limit or a pre-emption
slurm-init-seconds-before-status-checks: 10
