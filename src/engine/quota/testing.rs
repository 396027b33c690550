//! Queues and books for the tests of this layer and those above it.

use std::sync::Arc;

use super::{Applicant, Charge, Quotas};
use crate::config::Config;
use crate::engine::estimates::Run;
use crate::engine::ids::{AppId, Table};
use crate::engine::placement::testing::cpus;
use crate::model::{Labels, Namespace, User};

/// With these children of the root, given as flow YAML, and the namespace `default`.
pub fn with_queues(children: &str) -> Quotas {
    let root = format!("{{name: root, submitacl: '*', queues: [{children}]}}");
    let file = format!("partitions: [{{name: default, queues: [{root}]}}]");
    let mut quotas = Quotas::new(Arc::new(Config::parse(Some(&file), None).unwrap()));
    let name = "default".into();
    quotas.namespaces_mut().set(&name, Some(Namespace::named(&name)));
    quotas
}

/// Opens an application in each of these queues.
pub fn open<const N: usize>(quotas: &mut Quotas, queues: [&str; N]) -> [AppId; N] {
    let (mut apps, user, labels) = (Table::default(), &User::default(), &Labels::default());
    queues.map(|queue| {
        let app = apps.insert(());
        quotas.open(
            app,
            &Applicant { namespace: "default", user, queue: Some(queue), labels },
            super::Choice::ByRules,
            false,
        );
        app
    })
}

/// Changes the CPUs that an application is charged for.
pub fn charge(quotas: &mut Quotas, app: AppId, from: i128, to: i128) {
    let amounts = [from, to].map(cpus);
    let [old, new] = amounts.each_ref().map(|amount| {
        (!amount.is_zero()).then(|| Charge { amount, run: Run::default(), is_leaving: false })
    });
    quotas.recharge(app, old, new);
}
