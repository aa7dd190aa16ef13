import sys

from snakemake.utils import min_version

min_version("9.27")

# In a checkout the package lies beside these rules, and need not be installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent))

from worldprobe.pipeline.study import Study

study = Study(config)
shell.executable("bash")
shell.prefix(study.shell_prefix())

ONLINE = "python -m worldprobe.pipeline {resources.gpu} <<< {params.job:q} 2>&1 | tee {log:q}"
OFFLINE = "HF_HUB_OFFLINE=1 " + ONLINE
TORCH_THREADS = study.threads(workflow.resource_settings.cores)


wildcard_constraints:
    job="[^/]+",
    stamp="[0-9a-f]{12}",


onstart:
    study.freeze()


onsuccess:
    print(study.summary())


onerror:
    print(study.failures(), file=sys.stderr)
