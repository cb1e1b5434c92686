"""Starts a training job. All that can be refused is refused here, before TensorFlow is imported."""

import contextlib
import logging
import os
from pathlib import Path

from tcv_keras.data.splits import is_few_wordings_repeated
from tcv_keras.data.tasks import DOCUMENT_TASKS
from tcv_keras.jobs.source import Source, announced_plan, prepare
from tcv_keras.plan import tcv
from tcv_keras.plan.options import Options
from tcv_keras.process.threads import each_op_on_one_thread
from tcv_keras.runs.draft import refuse_to_overwrite
from tcv_keras.startup import load_tensorflow, tune_for_skip_gram

_LOG = logging.getLogger(__name__)


def launch(source: Source, options: Options, out: str | os.PathLike[str] | None, overwrite: bool) -> Path | None:
    """Trains, and returns the run folder. Of several workers, only the chief has one."""
    folder = Path(out).expanduser() if out else None
    # Threads must be set up before TensorFlow starts, and reading a benchmark starts it before there is a plan.
    expects_skip_gram = options.given.get("model") == "tcv" or str(source.task).lower() in DOCUMENT_TASKS
    if expects_skip_gram:
        tune_for_skip_gram()
    has_own_threads = expects_skip_gram and options.given.get("workers", 1) > 1
    with each_op_on_one_thread() if has_own_threads else contextlib.nullcontext():
        if os.environ.get("TF_CONFIG"):
            load_tensorflow()
            from tcv_keras.training import devices

            devices.join()
        if folder:
            refuse_to_overwrite(folder, overwrite)
        dataset, facts = prepare(source, options)
        plan = announced_plan(options, facts)
        if not plan.splitting.folds and is_few_wordings_repeated(dataset):
            _LOG.info("The rows are copies of a few texts, so five folds are trained to test every one of them.")
            plan = plan.changed(folds=5)
        if plan.family is tcv.FAMILY:
            tune_for_skip_gram()
        load_tensorflow()
        from tcv_keras.jobs.train import train_run

        return train_run(source, dataset, plan, folder, overwrite)
