//! What a manager's threads share about keys and archives. Only the I/O thread writes it.

use arc_swap::ArcSwap;
use tokio::sync::{Notify, watch};

use crate::{
    archives::addresses::Addresses,
    keys::{Keys, Master},
};

/// The outer `None` is "not known yet", and the inner one "there is none".
pub(crate) type LatestMaster = watch::Sender<Option<Option<Master>>>;

#[derive(Default)]
pub(crate) struct Archives {
    pub keys: ArcSwap<Keys>,
    /// What Fission's own Secret holds.
    pub master: LatestMaster,
    /// The same, once every role is ready for tenants to have keys.
    pub master_to_provision: LatestMaster,
    pub addresses: ArcSwap<Addresses>,
    /// Starts the watch of pods, which only a storage service without signatures needs.
    pub needs_addresses: Notify,
}
