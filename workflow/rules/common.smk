import sys

from snakemake.utils import min_version

min_version("9.27")

# In a checkout the package lies beside these rules, and need not be installed.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent))

from worldprobe.pipeline.study import Study

# Snakemake sets __name__ to the name of a module, and to None in the main Snakefile.
study = Study(workflow, config, as_module=__name__ is not None)
shell.executable("bash")

MODEL_ENVIRONMENT = study.model_environment()


# A job works in a folder of <store>, which all studies share. Its outputs are links to its files
# there, under <jobs>/RULE/{name}/{key}/. The name is its experiment, dataset or model. The key is a
# hash of its settings, of the user's files that it reads, and of its inputs' keys.
pathvars:
    store=str(study.plan.store),
    jobs=str(study.plan.home),
    study=study.plan.home.name[-12:],


onstart:
    study.start()


onsuccess:
    study.succeed()


onerror:
    study.fail()
