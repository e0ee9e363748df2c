//! What the doctor reports.

use nswatch::internals::printable;
use serde::Serialize;

use crate::output::{
    BAD, Format, GOOD, NOTABLE, {self},
};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    /// Empty if it concerns the whole installation.
    pub namespace: String,
    message: String,
    fix: String,
}

impl Finding {
    pub fn new(
        check: &'static str,
        namespace: &str,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Self {
        Self {
            check,
            namespace: printable(namespace),
            message: printable(message.as_ref()),
            fix: printable(fix.as_ref()),
        }
    }

    fn place(&self) -> String {
        match self.namespace.as_str() {
            "" => String::new(),
            namespace => format!(" in {namespace}"),
        }
    }

    pub fn print(&self) -> std::io::Result<()> {
        let (
            Self {
                check,
                message,
                fix,
                ..
            },
            place,
        ) = (self, self.place());
        output::line(format_args!(
            "{BAD}{check}{BAD:#}{place}: {message}\n  fix: {fix}"
        ))
    }

    fn print_note(&self) -> std::io::Result<()> {
        let (
            Self {
                check,
                message,
                fix,
                ..
            },
            place,
        ) = (self, self.place());
        output::line(format_args!(
            "{NOTABLE}note:{NOTABLE:#} {check}{place}: {message}\n  to change that: {fix}"
        ))
    }
}

/// Quotes a name from the cluster for a command that the reader may paste. RBAC names can hold anything.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:=".contains(c))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The command that changes values of our chart, and keeps its others.
pub fn helm_upgrade(fission_namespace: &str, flags: &str) -> String {
    format!(
        "helm upgrade nswatch deploy/chart --namespace {fission_namespace} --reuse-values {flags}"
    )
    .trim_end()
    .to_owned()
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// What the reader should know, but is no fault.
    pub notes: Vec<Finding>,
}

impl Diagnosis {
    pub fn print(&self, format: Format) -> std::io::Result<()> {
        if format == Format::Json {
            return output::line(serde_json::json!(self));
        }
        for note in &self.notes {
            note.print_note()?;
        }
        if self.findings.is_empty() {
            return output::line(format_args!("{GOOD}No problems found.{GOOD:#}"));
        }
        self.findings.iter().try_for_each(Finding::print)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_in_a_fix_stays_one_word() {
        assert_eq!(super::shell_word("system:a-b"), "system:a-b");
        assert_eq!(super::shell_word("x'; rm -rf ~"), r"'x'\''; rm -rf ~'");
    }
}
