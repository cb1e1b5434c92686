"""usage: tcv train (--data=FILE | --labels=FILE | --task=BENCHMARK) [FLAGS]

Trains a model, and leaves a run folder with a SavedModel, metrics and a report. After an interruption, the
same command resumes. docs/training.md describes the models and their recipes. A flag overrides the recipe.
"""

from tcv_keras.cli.training_flags import TrainingCommand
from tcv_keras.jobs.launch import launch
from tcv_keras.report.summary import summary_lines

COMMAND = TrainingCommand(__doc__)
COMMAND.add("out", str, "The run folder. Default: a new one under runs/.")
COMMAND.add("overwrite", bool, "Replace the run in --out, once the new one is finished.", False)


def main(_: list[str]) -> None:
    flags = COMMAND.flags
    if run := launch(COMMAND.source(), COMMAND.options(), flags.out, flags.overwrite):
        print("\n".join(summary_lines(run)))


if __name__ == "__main__":
    COMMAND.run(main, takes_arguments=False)
