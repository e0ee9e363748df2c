//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, ValueEnum, ValueHint};
use http::Uri;
use nswatch::{
    ClusterSource, DEFAULT_SELECTOR, LogLevel, Removal, Result,
    internals::{Chart, Cluster, Selector, check_namespace, fission_namespace},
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
    /// The label selector of tenants [default: the chart's; for watch, fission.io/managed=true]
    #[arg(long, short = 'l', global = true, value_parser = Selector::parse)]
    selector: Option<Selector>,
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
    /// List the tenants and how each is doing, or show one in full
    Status {
        /// The tenant [default: all]
        #[arg(value_parser = namespace)]
        namespace: Option<String>,
    },
    /// Return once a namespace is provisioned, or served
    Wait {
        /// The namespace, which need not exist yet
        #[arg(value_parser = namespace)]
        namespace: String,
        /// What to wait for
        #[arg(long = "for", value_name = "STATE", value_enum, default_value_t = Goal::Provisioned)]
        goal: Goal,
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
    /// Give a tenant that was restored from a backup the archives that its Packages name
    Reclaim {
        /// The tenant
        #[arg(value_parser = namespace)]
        namespace: String,
    },
    /// Count the billing events that wait, and print those that the receiver has refused
    Billing {
        /// Have the refused events sent again
        #[arg(long)]
        resend: bool,
        /// Delete the refused events
        #[arg(long, conflicts_with = "resend")]
        discard: bool,
    },
    /// Call a function in a new tenant, which is then removed; exits 1 if a step fails
    Smoke(Smoke),
    /// Provision tenants until interrupted, in place of the executor
    Provision {
        /// A profile in place of the chart's ConfigMap
        #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        profile: Option<PathBuf>,
        /// dispatch-remove revokes a former tenant's RoleBindings; track-only leaves them [default: the chart's]
        #[arg(long, value_name = "STRATEGY", value_parser = str::parse::<Removal>)]
        removal: Option<Removal>,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Goal {
    /// It holds all that the chart's profile gives a tenant
    Provisioned,
    /// Also, the executor and the router are alive, and every running role has confirmed it
    Served,
}

#[derive(clap::Args)]
pub struct Smoke {
    /// The image of a Fission environment, such as ghcr.io/fission/python-env
    #[arg(long, value_parser = image)]
    pub image: String,
    /// The language of that environment, if it is one of Fission's own
    #[arg(long, value_enum, default_value_t = Language::Python)]
    pub language: Language,
    /// A function of your own that answers GET with 200, for any other environment
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, conflicts_with = "language")]
    pub code: Option<PathBuf>,
    /// Where the router answers [default: a port-forward to its pod]
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url, value_parser = router_url)]
    pub router_url: Option<Uri>,
    /// How long to wait for each step, such as 90s or 5m
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Python,
    Node,
}

fn image(name: &str) -> Result<String, &'static str> {
    let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    is_word
        .then(|| name.to_owned())
        .ok_or("write an image's name, such as ghcr.io/fission/python-env")
}

fn router_url(text: &str) -> Result<Uri, &'static str> {
    let is_plain = |url: &Uri| {
        let (host, authority) = (
            url.host().unwrap_or_default(),
            url.authority().map_or("", |all| all.as_str()),
        );
        matches!(url.scheme_str(), Some("http" | "https"))
            && !host.is_empty()
            && (authority == host || url.port().is_some())
            && !text.contains(['@', '?', '#'])
    };
    let url = text.parse().ok().filter(is_plain);
    url.ok_or("write http://HOST[:PORT][/PATH] or the same with https, with no password or query")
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

    /// The one that was given, else the chart's, else the default.
    pub fn selector(&self, chart: Option<&Chart>) -> Selector {
        let of_chart = || Some(chart?.settings.as_ref()?.selector.clone());
        let default = || Selector::parse(DEFAULT_SELECTOR).expect("the default selector is valid");
        self.selector
            .clone()
            .or_else(of_chart)
            .unwrap_or_else(default)
    }

    pub fn has_selector(&self) -> bool {
        self.selector.is_some()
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
        options.selector = self.selector(None).to_string();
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
