//! What the doctor reports.

use nswatch::internals::printable;
use serde::Serialize;

use crate::output::{self, BAD, Format, GOOD};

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

pub fn print(findings: &[Finding], format: Format) -> std::io::Result<()> {
    if format == Format::Json {
        return output::line(serde_json::json!({"findings": findings}));
    }
    if findings.is_empty() {
        return output::line(format_args!("{GOOD}No problems found.{GOOD:#}"));
    }
    findings.iter().try_for_each(
        |Finding {
             check,
             namespace,
             message,
             fix,
         }| {
            let place = if namespace.is_empty() {
                String::new()
            } else {
                format!(" in {namespace}")
            };
            output::line(format_args!(
                "{BAD}{check}{BAD:#}{place}: {message}\n  fix: {fix}"
            ))
        },
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_in_a_fix_stays_one_word() {
        assert_eq!(super::shell_word("system:a-b"), "system:a-b");
        assert_eq!(super::shell_word("x'; rm -rf ~"), r"'x'\''; rm -rf ~'");
    }
}
