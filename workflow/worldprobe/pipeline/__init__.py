"""The graph of jobs behind the Snakefile, the store, and running one job."""
