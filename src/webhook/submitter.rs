//! The user that a pod or a template runs as, and who may name one.

use std::collections::BTreeSet;

use super::context::{Context, is_controller};
use super::edit::{annotate, remove};
use super::lookups::Driver;
use super::review::{Objection, Requester};
use crate::model::wire::Metadata;
use crate::model::{User, keys};

/// The submitter that the annotation names.
pub fn claimed(metadata: &Metadata) -> Result<Option<User>, Objection> {
    let json = metadata.annotations.get(keys::USER_INFO);
    json.map(|json| serde_json::from_str(json)).transpose().map_err(|_| {
        Objection::Invalid(format!(
            "annotation {}: write {{\"user\":\"NAME\",\"groups\":[\"GROUP\"]}}, or leave it out",
            keys::USER_INFO
        ))
    })
}

/// The chart's `namesAnother` condition rebuilds this text, to spare most pods a second review.
pub fn record(metadata: &mut Metadata, user: &User) {
    annotate(metadata, keys::USER_INFO, serde_json::to_string(user).expect("a user is plain data"));
}

pub fn erase(metadata: &mut Metadata) {
    remove(&mut metadata.annotations, keys::USER_INFO);
}

/// For an edit that leaves what the pods run as it was: `recorded` stays, unless another is sent.
pub fn keep(
    metadata: &mut Metadata,
    recorded: Option<&str>,
    requester: &User,
) -> Result<(), Objection> {
    match (recorded, metadata.annotations.get(keys::USER_INFO)) {
        // `kubectl replace` and many operators write an object whole.
        (Some(recorded), None) => annotate(metadata, keys::USER_INFO, recorded),
        (recorded, Some(sent)) if recorded != Some(sent) => {
            record_unless_another(metadata, requester)?
        }
        _ => {}
    }
    Ok(())
}

/// Whoever changes what another user's pods run becomes their user, unless trusted.
pub fn take_over(
    context: &Context,
    metadata: &mut Metadata,
    requester: &User,
    warnings: &mut Vec<String>,
) -> Result<(), Objection> {
    if !context.trusts(requester)
        && let Some(earlier) = claimed(metadata)?
        && earlier.name != requester.name
    {
        let (now, earlier) = (&requester.name, earlier.name);
        warnings.push(format!("Muster will run these pods as {now:?}, not {earlier:?}"));
        record(metadata, requester);
    }
    Ok(())
}

/// Records the requester, unless someone else is named: [`check`] judges that.
pub fn record_unless_another(metadata: &mut Metadata, requester: &User) -> Result<(), Objection> {
    // A controller's own account would lend its rights to every template that names nobody.
    if claimed(metadata)?.is_none_or(|user| user.name == requester.name)
        && !is_controller(requester)
    {
        record(metadata, requester);
    }
    Ok(())
}

/// Whether an executor that `requester` creates is the work of its driver's user.
pub fn acts_for(context: &Context, requester: &Requester, driver: &Driver) -> bool {
    // Drivers often share an account, so a token that was issued to a pod must be this pod's.
    let is_the_driver =
        requester.username == driver.account && requester.pod_uids().all(|uid| *uid == driver.uid);
    is_the_driver || requester.username == driver.user.name || context.trusts(&requester.user())
}

/// Refuses a submitter that the requester may not name.
pub fn check(context: &Context, claimed: &User, requester: &User) -> Result<(), Objection> {
    let is_requester = claimed.name == requester.name
        && BTreeSet::from_iter(&claimed.groups) == BTreeSet::from_iter(&requester.groups);
    if is_requester || context.trusts(requester) {
        return Ok(());
    }
    Err(Objection::Forbidden(format!(
        "annotation {}: {:?} may not submit as {:?}; remove the annotation, or have an \
         administrator add you to admission.trustedUsers in settings.yaml",
        keys::USER_INFO,
        requester.name,
        claimed.name,
    )))
}
