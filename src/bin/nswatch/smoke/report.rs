//! What the smoke test prints.

use std::{io, time::Instant};

use nswatch::internals::printable;
use serde::Serialize;
use serde_json::json;

use crate::{
    doctor::finding::Finding,
    output::{
        BAD, Format, GOOD, NOTABLE, {self},
    },
    stop::Stop,
};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Pass,
    Fail,
    Skip,
}

#[derive(Serialize)]
struct Step {
    name: &'static str,
    result: Outcome,
    seconds: f64,
    detail: String,
}

/// How a step that may be impossible here ended, short of failing.
pub enum Checked {
    Passed(String),
    Skipped(String),
}

/// Text is printed step by step, and JSON at the end. No failure to print stops the test, which must clean up.
pub struct Report {
    format: Format,
    steps: Vec<Step>,
    findings: Vec<Finding>,
    printed: io::Result<()>,
}

impl Report {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            steps: Vec::new(),
            findings: Vec::new(),
            printed: Ok(()),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.count(Outcome::Fail) > 0
    }

    fn count(&self, result: Outcome) -> usize {
        self.steps
            .iter()
            .filter(|step| step.result == result)
            .count()
    }

    /// Runs a step, which says what it did or why it failed.
    pub async fn run(
        &mut self,
        name: &'static str,
        work: impl Future<Output = Result<String, String>>,
    ) {
        self.check(name, async { work.await.map(Checked::Passed) })
            .await;
    }

    /// As [`Self::run`], for a step that may say why it is skipped.
    pub async fn check(
        &mut self,
        name: &'static str,
        work: impl Future<Output = Result<Checked, String>>,
    ) {
        let started = Instant::now();
        let (result, detail) = match work.await {
            Ok(Checked::Passed(detail)) => (Outcome::Pass, detail),
            Ok(Checked::Skipped(cause)) => (Outcome::Skip, cause),
            Err(cause) => (Outcome::Fail, cause),
        };
        let seconds = started.elapsed().as_millis() as f64 / 1000.0;
        self.add(Step {
            name,
            result,
            seconds,
            detail: printable(&detail),
        });
    }

    /// As [`Self::run`], for a step that needs those before it.
    pub async fn then(
        &mut self,
        name: &'static str,
        work: impl Future<Output = Result<String, String>>,
    ) {
        if self.has_failed() {
            self.skip(name)
        } else {
            self.run(name, work).await
        }
    }

    pub fn skip(&mut self, name: &'static str) {
        self.add(Step {
            name,
            result: Outcome::Skip,
            seconds: 0.0,
            detail: String::new(),
        });
    }

    fn add(&mut self, step: Step) {
        let Step {
            name,
            result,
            seconds,
            detail,
        } = &step;
        if self.format == Format::Text && self.printed.is_ok() {
            self.printed = output::line(match result {
                Outcome::Pass => format!("{GOOD}PASS{GOOD:#} {name:9} {seconds:6.2}s  {detail}"),
                Outcome::Fail => format!("{BAD}FAIL{BAD:#} {name:9} {seconds:6.2}s  {detail}"),
                Outcome::Skip if detail.is_empty() => format!("{NOTABLE}SKIP{NOTABLE:#} {name}"),
                Outcome::Skip => {
                    format!("{NOTABLE}SKIP{NOTABLE:#} {name:9} {seconds:6.2}s  {detail}")
                }
            });
        }
        self.steps.push(step);
    }

    pub fn explain(&mut self, findings: Vec<Finding>) {
        if self.format == Format::Text && self.printed.is_ok() {
            self.printed = match findings.len() {
                0 => output::line("The doctor finds no cause."),
                _ => output::line("The doctor finds:")
                    .and_then(|()| findings.iter().try_for_each(Finding::print)),
            };
        }
        self.findings = findings;
    }

    pub fn finish(self, namespace: &str) -> Result<(), Stop> {
        let (pass, fail) = (self.count(Outcome::Pass), self.count(Outcome::Fail));
        let printed = output::line(match self.format {
            Format::Text => format!("PASS={pass} FAIL={fail}"),
            Format::Json => {
                json!({"namespace": namespace, "steps": self.steps, "findings": self.findings, "pass": pass, "fail": fail})
                    .to_string()
            }
        });
        // A failure decides the exit even if the reader has gone.
        if fail == 0 {
            Ok(self.printed.and(printed)?)
        } else {
            Err(Stop::Findings)
        }
    }
}
