"""Looking at Snakemake's scheduler, and at its jobs' files, to say where the run stands."""

import logging
import os
import re
import time
from pathlib import Path
from typing import Any

from cxrfair.workflow.effort import effort_of
from cxrfair.workflow.plan import Plan
from cxrfair.workflow.progress.forecast import TimedJob, seconds_left
from cxrfair.workflow.progress.standing import Failure, RunningJob, Standing
from cxrfair.workflow.receipts import Receipts
from cxrfair.workflow.resources import share_of_machine
from cxrfair.workflow.steps import named

# A pass without gradients, in epochs.
_PASS = 0.4
_TRACEBACK_LINES = 6


class Watcher(logging.Handler):
    """As a handler of Snakemake's logger, it hears why a cluster ended a job."""

    def __init__(self, workflow: Any, plan: Plan, standing: Standing) -> None:
        super().__init__(logging.ERROR)
        self.workflow, self.standing = workflow, standing
        self.receipts = Receipts(plan.config.results)
        jobs = (job for job in workflow.dag.needrun_jobs() if job.output)
        self.jobs = {job: _timed(job, plan) for job in jobs}
        self.standing.total, self._clock = len(self.jobs), time.monotonic()
        self._by_id = {workflow.dag.jobid(job): job for job in self.jobs}
        self._old_logs = {job: _log_stamp(job) for job in self.jobs}
        self._last_errors: dict[Any, Failure] = {}
        self._failures: dict[Any, Failure] = {}

    def emit(self, record: logging.LogRecord) -> None:
        """An attempt has failed, and another may follow."""
        if job := self._by_id.get(getattr(record, "jobid", None)):
            self._last_errors[job] = self._failure(job, getattr(record, "rule_msg", None))
            self._old_logs[job] = _log_stamp(job)

    def look(self) -> None:
        """Bring `standing` up to date. The time since the last look goes to the running jobs."""
        scheduler, standing = self.workflow.scheduler, self.standing
        before, self._clock = self._clock, time.monotonic()
        submitted = self._among(scheduler.running)
        running = list(filter(self._has_started, submitted))
        for job in running:
            self.jobs[job].spent += self._clock - before
            if (done := self.receipts.progress(named(job.output))) is not None:
                self.jobs[job].report(done)
        for job, timed in self.jobs.items():
            timed.is_done = timed.is_done or self.workflow.dag.finished(job)
            if running and not self.workflow.local_exec:
                timed.share = 1 / len(running)
        for job in self._among(scheduler.failed):
            if job not in self._failures:
                self._failures[job] = self._last_errors.get(job) or self._failure(job)
        standing.updated, standing.failures = time.time(), list(self._failures.values())
        standing.done = sum(timed.is_done for timed in self.jobs.values())
        standing.queued = 0 if self.workflow.local_exec else len(submitted) - len(running)
        standing.running = [
            RunningJob(title=_title(job), latest="".join(_last_lines(job)[-1:])) for job in running
        ]
        alive = [timed for job, timed in self.jobs.items() if job not in self._failures]
        standing.seconds_left = seconds_left(alive)

    def _among(self, scheduled: set[Any]) -> list[Any]:
        jobs = {job for each in scheduled.copy() for job in (each if each.is_group() else [each])}
        return sorted(jobs & self.jobs.keys(), key=_title)

    def _has_started(self, job: Any) -> bool:
        """While a job waits in a queue, the log of an earlier attempt is still there."""
        return _log_stamp(job) not in (None, self._old_logs[job])

    def _failure(self, job: Any, cause: str | None = None) -> Failure:
        log = str(job.log[0]) if self._has_started(job) else None
        lines = _last_lines(job) if log else []
        if errors := [at for at, line in enumerate(lines) if line.startswith("Error: ")]:
            lines = lines[errors[-1] :]
        else:
            lines = [*lines[-_TRACEBACK_LINES:], *(cause or "").strip().splitlines()]
        return Failure(title=_title(job), error="\n".join(lines) or "It left no message.", log=log)


def _timed(job: Any, plan: Plan) -> TimedJob:
    rule, wildcards, share = job.rule.name, dict(job.wildcards.items()), share_of_machine(job)
    run = plan.runs.get(wildcards.get("run", ""))
    method = rule, run and run.keys.method
    effort = effort_of(plan, rule, wildcards)
    if not (effort and effort.is_long):
        return TimedJob([method, rule, "short"], share=share)
    network = effort.network.architecture, effort.network.image_size
    split = plan.splits.get(effort.table.removesuffix(".parquet"))
    images = split.task.cohort if split else effort.table
    kinds = [(method, network, images), (rule, network, images), (network, images), network, "long"]
    return TimedJob(kinds, effort.epochs + _PASS * effort.passes, effort.goal, share)


def _title(job: Any) -> str:
    return " ".join([job.rule.name, *job.wildcards])


def _log_stamp(job: Any) -> int | None:
    try:
        return Path(job.log[0]).stat().st_mtime_ns
    except OSError:
        return None


def _last_lines(job: Any) -> list[str]:
    try:
        with Path(job.log[0]).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 4000))
            text = log.read().decode(errors="replace")
    except OSError:
        return []
    plain = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text)  # Without colours and moves of the cursor.
    return [line for line in plain.splitlines() if line.strip()]
