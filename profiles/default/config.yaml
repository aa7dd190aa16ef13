# Snakemake applies this to every run, over any --profile. So it holds no resources.
software-deployment-method: conda
# Markers' names already hash code and inputs. The other triggers would rerun all after a move.
rerun-triggers: [mtime, params]
rerun-incomplete: true
