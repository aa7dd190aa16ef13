# Snakemake applies this to every run, over any --profile. So it holds no resources.
software-deployment-method: conda
# The store's manifests say what is done. The other triggers would rerun all after a move.
rerun-triggers: [mtime, params]
rerun-incomplete: true
keep-going: true # when one model fails, the others go on
