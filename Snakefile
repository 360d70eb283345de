from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# Only without a config of your own, so that none of the demo's settings can leak into yours.
if not workflow.overwrite_configfiles:

    configfile: Path(workflow.basedir, "config/config.yaml")


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"


if CONFIG.age_study:

    include: "workflow/rules/age_training.smk"
    include: "workflow/rules/age_controls.smk"
    include: "workflow/rules/age_results.smk"


if CONFIG.head_study:

    include: "workflow/rules/head_backbones.smk"
    include: "workflow/rules/head_mitigation.smk"
    include: "workflow/rules/head_results.smk"


include: "workflow/rules/statistics.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        TABLES,
        FIGURES,
        rules.html_report.output,


rule figures:
    input:
        TABLES,
        FIGURES,
