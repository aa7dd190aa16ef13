import sys
from functools import partial

from snakemake.utils import min_version

min_version("9.27")

# In a checkout the package lies beside these rules, and need not be installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent))

from worldprobe.pipeline.study import Study

study = Study(workflow, config)
shell.executable("bash")

TORCH_THREADS = study.threads()


wildcard_constraints:
    job="[^/]+",
    stamp="[0-9a-f]{12}(-[0-9a-f]{12})?",


onstart:
    study.start()


onsuccess:
    study.succeed()


onerror:
    study.fail()
