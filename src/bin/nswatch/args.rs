//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, ValueHint};
use nswatch::{
    ClusterSource, DEFAULT_SELECTOR, LogLevel, Removal, Result,
    internals::{Cluster, Selector, check_namespace, fission_namespace},
};

use crate::output::{Format, log_sink};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Follows, provisions and diagnoses Fission's tenant namespaces.
#[derive(Parser)]
#[command(name = "nswatch", version)]
pub struct Args {
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The kubeconfig file [default: $KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The label selector of tenants
    #[arg(long, short = 'l', global = true, default_value = DEFAULT_SELECTOR, value_parser = Selector::parse)]
    pub selector: Selector,
    /// Where Fission and the chart are [default: $NSWATCH_FISSION_NAMESPACE, else the pod's namespace, else fission]
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = namespace)]
    fission_namespace: Option<String>,
    /// The format of standard output
    #[arg(long, short, global = true, value_enum, default_value_t = Format::Text)]
    pub output: Format,
    /// Log each list and retry to standard error
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print tenants as they come and go, until interrupted
    Watch,
    /// List the tenants, and whether each is provisioned
    Status,
    /// Return once a namespace is provisioned
    Wait {
        /// The namespace, which need not exist yet
        #[arg(value_parser = namespace)]
        namespace: String,
        /// How long to wait, such as 90s or 5m
        #[arg(long, default_value = "1m", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Find out why a tenant is not served; exits 1 if anything is found
    Doctor {
        /// The tenant [default: all]
        #[arg(value_parser = namespace)]
        namespace: Option<String>,
    },
    /// Provision tenants until interrupted, in place of the executor
    Provision {
        /// A profile in place of the chart's ConfigMap
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        profile: Option<PathBuf>,
        /// dispatch-remove revokes a former tenant's RoleBindings; track-only leaves them
        #[arg(long, value_name = "STRATEGY", default_value = "dispatch-remove", value_parser = str::parse::<Removal>)]
        removal: Removal,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn namespace(name: &str) -> Result<String> {
    check_namespace(name).map(|()| name.to_owned())
}

impl Common {
    fn source(&self) -> ClusterSource {
        self.kubeconfig
            .clone()
            .map_or(ClusterSource::Default, ClusterSource::KubeconfigPath)
    }

    /// As in kubectl, an empty one means the current one.
    fn context(&self) -> Option<&str> {
        self.context.as_deref().filter(|name| !name.is_empty())
    }

    pub fn fission_namespace(&self) -> Result<String> {
        fission_namespace(self.fission_namespace.as_deref())
    }

    pub fn cluster(&self, command: &str) -> Result<Cluster> {
        Cluster::new(
            &self.source(),
            self.context(),
            Some(command),
            REQUEST_TIMEOUT,
        )
    }

    pub fn options(&self, command: &str) -> nswatch::Options {
        let mut options = nswatch::Options::default();
        options.cluster = self.source();
        options.context = self.context().map(str::to_owned);
        options.selector = self.selector.to_string();
        options
            .fission_namespace
            .clone_from(&self.fission_namespace);
        options.component = Some(command.to_owned());
        let least = if self.verbose {
            LogLevel::Debug
        } else {
            LogLevel::Info
        };
        options.log = Some(log_sink(self.output, least));
        // Static namespaces are Fission's own business.
        options.ignore_env = true;
        options
    }
}
