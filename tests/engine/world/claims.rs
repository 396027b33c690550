//! ResourceClaims: their part of the API server, and the controller that makes and frees them.

use muster::engine::{Action, Binding, Event, Kind, Object};
use muster::model::devices::{DeviceKind, DeviceWrite, PROTECTION, PodClaim};
use serde_json::{Value, json};

use super::World;

fn devices_of(claim: &Value) -> Vec<String> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    let name =
        |it: &Value| format!("{}/{}", it["pool"].as_str().unwrap(), it["device"].as_str().unwrap());
    results.into_iter().flatten().map(name).collect()
}

fn consumers(claim: &Value) -> Vec<Value> {
    claim["status"]["reservedFor"].as_array().cloned().unwrap_or_default()
}

impl World {
    /// Adds or replaces an object of `resource.k8s.io`.
    pub fn set_devices(&mut self, mut object: Value) {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        let kind = DeviceKind::ALL.into_iter().find(|it| object["kind"] == it.name()).unwrap();
        object["metadata"]["resourceVersion"] = json!(self.server.new_uid());
        let key = format!("{}/{name}", kind.name());
        self.set(&key, Object::Devices(kind.decode(&object).unwrap()));
        self.device_objects.insert(key, object);
    }

    /// The devices that are allocated to claims which are reserved for this pod.
    pub fn devices_of(&self, pod: &str) -> Vec<String> {
        let own = self.claims().filter(|it| consumers(it).iter().any(|it| it["name"] == pod));
        own.flat_map(devices_of).collect()
    }

    pub fn allocated_devices(&self) -> Vec<String> {
        self.claims().flat_map(devices_of).collect()
    }

    fn claims(&self) -> impl Iterator<Item = &Value> + Clone {
        self.device_objects.values().filter(|it| it["kind"] == "ResourceClaim")
    }

    pub(super) fn write_claim(&mut self, write: Box<DeviceWrite>) {
        match &*write {
            DeviceWrite::Status { claim, version, finalizers, status } => {
                let stored = self.device_objects.get(&format!("ResourceClaim/{}", claim.name));
                let current =
                    stored.filter(|it| it["metadata"]["resourceVersion"] == version.as_str());
                let Some(mut stored) = current.cloned() else {
                    self.server.refuse(Action::Devices(write), 409, "it has changed");
                    return self.publish();
                };
                if let Some(finalizers) = finalizers {
                    stored["metadata"]["finalizers"] = json!(finalizers);
                    self.set_devices(stored.clone());
                }
                assert_eq!(stored["metadata"]["finalizers"], json!([PROTECTION]));
                json_patch::merge(&mut stored, &json!({"status": status}));
                self.set_devices(stored);
            }
            DeviceWrite::ClaimFor { pod, claim, .. } => {
                let name = claim["metadata"]["name"].as_str().unwrap();
                if !self.device_objects.contains_key(&format!("ResourceClaim/{name}")) {
                    self.set_devices(claim.clone());
                }
                self.server.update(&pod.uid, |it| {
                    it.pod.devices.as_mut().unwrap().extended_claim = Some(name.into())
                });
                self.publish();
            }
        }
    }

    /// A pod is bound only with every claim reserved for it, on devices of its node.
    pub(super) fn check_claims(&self, binding: &Binding) {
        let wanted = self.pods[&binding.pod.uid].pod.occupant.shape.claims.len();
        let own = self
            .claims()
            .filter(|it| consumers(it).iter().any(|it| it["uid"] == binding.pod.uid.as_str()));
        assert!(own.clone().count() >= wanted, "{} lacks a claim", binding.pod);
        let all = self.allocated_devices();
        for device in own.flat_map(devices_of) {
            assert!(
                device.starts_with(&format!("{}/", binding.node)),
                "{} is far from {device}",
                binding.pod
            );
            assert_eq!(
                all.iter().filter(|it| **it == device).count(),
                1,
                "{device} is given twice"
            );
        }
    }

    pub(super) fn control_claims(&mut self) {
        if self.device_objects.is_empty() {
            return;
        }
        let pods: Vec<_> = self.pods.values().map(|it| it.pod.clone()).collect();
        for pod in
            pods.iter().filter(|it| it.devices.as_ref().is_some_and(|it| it.generated.is_empty()))
        {
            let templates = pod.occupant.shape.claims.iter().filter_map(|it| {
                let key = format!("ResourceClaimTemplate/{}", it.template.as_ref()?);
                Some((it.name.clone(), self.device_objects.get(&key)?["spec"]["spec"].clone()))
            });
            let room = self.most_claims - self.claims().count();
            for (name, spec) in templates.take(room).collect::<Vec<_>>() {
                let made = format!("{}-{name}", pod.uid());
                let mut claim = super::device_object("ResourceClaim", &made, spec);
                claim["metadata"]["ownerReferences"] =
                    json!([{"uid": pod.uid(), "controller": true}]);
                self.set_devices(claim);
                let status = PodClaim { name, claim: Some(made.into()), template: None };
                self.server.update(pod.uid(), |it| {
                    it.pod.devices.as_mut().unwrap().generated.push(status)
                });
                self.publish();
            }
        }
        let pod = |it: &Value| pods.iter().find(|pod| it["uid"] == pod.uid().as_str());
        for mut claim in self.claims().cloned().collect::<Vec<_>>() {
            let owner = &claim["metadata"]["ownerReferences"][0];
            if owner.is_object() && pod(owner).is_none() {
                let name = claim["metadata"]["name"].as_str().unwrap();
                let key = format!("ResourceClaim/{name}");
                self.device_objects.remove(&key);
                self.others.remove(&key);
                self.deliver(
                    "others",
                    Event::Gone(Kind::Devices(DeviceKind::Claim), format!("default/{name}").into()),
                );
                continue;
            }
            let mut live = consumers(&claim);
            live.retain(|it| {
                it["resource"] != "pods" || pod(it).is_some_and(|it| !it.status.has_ended())
            });
            if live != consumers(&claim) {
                claim["status"]["reservedFor"] = json!(live);
                if live.is_empty() {
                    claim["status"] = json!({});
                }
                self.set_devices(claim);
            }
        }
    }
}
