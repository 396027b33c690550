//! Random claims, volumes and CSI objects.

use serde_json::{Value, json};

use super::{HOST, NAMESPACES, OLD_ZONE, Random, ZONE, ZONES, object};

const DRIVERS: [&str; 2] = ["disks.example.com", "ebs.csi.aws.com"];
const CLASSES: [&str; 4] = ["local", "zonal", "legacy", "eager"];
const SIZES: [&str; 3] = ["1Gi", "5Gi", "10Gi"];
const CLAIMS: usize = 16;
/// The first of them are bound to the claims of the same number.
const VOLUMES: usize = 20;
const BOUND: usize = 8;

impl Random {
    pub(super) fn storage(&mut self) -> Vec<Value> {
        let mut objects = CLASSES.map(|name| self.class(name)).to_vec();
        for driver in DRIVERS {
            let spec = json!({"spec": {"storageCapacity": self.chance(65)}});
            objects.push(object("CSIDriver", None, driver, spec));
        }
        objects.extend((0..VOLUMES).map(|index| self.volume(index)));
        objects.extend(
            (0..CLAIMS).map(|index| self.claim(NAMESPACES[0], &format!("c{index}"), index)),
        );
        objects.extend((0..4).map(|index| self.capacity(&format!("space{index}"))));
        for index in 0..self.nodes {
            let source = json!({"persistentVolumeName": format!("v{}", self.rng.usize(..=BOUND))});
            let spec =
                json!({"attacher": DRIVERS[0], "nodeName": self.node_name(), "source": source});
            objects.push(object(
                "VolumeAttachment",
                None,
                &format!("a{index}"),
                json!({"spec": spec}),
            ));
            if self.chance(85) {
                objects.push(self.node_drivers(&format!("n{index}")));
            }
        }
        objects
    }

    pub(super) fn add_volumes(&mut self, spec: &mut Value) {
        let claims = self.some(&Vec::from_iter(0..=CLAIMS), 3);
        let count = if self.chance(60) { 1 } else { claims.len() };
        let volumes = claims.into_iter().take(count).map(|index| {
            let claim = json!({"persistentVolumeClaim": {"claimName": format!("c{index}")}});
            let mut volume = if self.chance(78) { claim } else { self.inline_disk() };
            volume["name"] = json!(format!("volume{index}"));
            volume
        });
        spec["volumes"] = volumes.collect();
    }

    /// Returns the claim, if it has been made yet.
    pub(super) fn add_ephemeral_volume(&mut self, pod: &mut Value) -> Option<Value> {
        let [namespace, name] =
            ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        let index = self.rng.usize(..CLAIMS);
        let mut claim = self.claim(namespace, &format!("{name}-scratch"), index);
        let uid = if self.chance(85) { name } else { "another" };
        claim["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true}]);
        let spec =
            json!({"accessModes": ["ReadWriteOnce"], "resources": claim["spec"]["resources"]});
        let template = json!({"volumeClaimTemplate": {"spec": spec}});
        pod["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": template}]);
        self.chance(90).then_some(claim)
    }

    fn inline_disk(&mut self) -> Value {
        let (id, read_only) = (self.pick(&["vol-1", "vol-1", "vol-2"]), self.chance(50));
        let iqn = format!("iqn.2001-04.com.example:{id}");
        let monitors = self.some(&["one", "two", "three"], 2);
        self.pick(&[
            json!({"awsElasticBlockStore": {"volumeID": id, "readOnly": read_only}}),
            json!({"gcePersistentDisk": {"pdName": id, "readOnly": read_only}}),
            json!({"iscsi": {"targetPortal": "portal", "iqn": iqn, "lun": 0, "readOnly": read_only}}),
            json!({"rbd": {"monitors": monitors, "image": id, "readOnly": read_only}}),
        ])
    }

    fn class(&mut self, name: &str) -> Value {
        let provisioner = match name {
            "local" => "kubernetes.io/no-provisioner",
            "legacy" => self.pick(&["kubernetes.io/aws-ebs", DRIVERS[1]]),
            _ => DRIVERS[0],
        };
        let mode = if name == "eager" { "Immediate" } else { "WaitForFirstConsumer" };
        let mut class = json!({"provisioner": provisioner, "volumeBindingMode": mode});
        self.maybe(50, &mut class, "allowedTopologies", |it| {
            let mut terms = vec![
                json!({"matchLabelExpressions": [{"key": ZONE, "values": it.some(&ZONES, 2)}]}),
            ];
            terms
                .extend(it.chance(30).then(
                    || json!({"matchLabelExpressions": [{"key": "rack", "values": ["r1"]}]}),
                ));
            terms
        });
        object("StorageClass", None, name, class)
    }

    /// What claims and volumes have in common.
    fn traits(&mut self, modes: Vec<&str>) -> Value {
        let class = self.pick(&["local", "local", "zonal", "zonal", "legacy"]);
        let modes = if self.chance(15) { vec!["ReadWriteOncePod"] } else { modes };
        let mut spec = json!({"storageClassName": class, "accessModes": modes});
        self.maybe(6, &mut spec, "storageClassName", |it| it.pick(&["eager", "", "missing"]));
        self.maybe(6, &mut spec, "volumeMode", |_| "Block");
        spec
    }

    fn claim(&mut self, namespace: &str, name: &str, index: usize) -> Value {
        let modes = vec![self.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"])];
        let (mut spec, mut metadata) = (self.traits(modes), json!({}));
        spec["resources"] = json!({"requests": {"storage": self.pick(&SIZES)}});
        self.maybe(12, &mut spec, "selector", |_| json!({"matchLabels": {"speed": "fast"}}));
        self.maybe(5, &mut spec, "volumeAttributesClassName", |_| "gold");
        if index < BOUND {
            let volume = if self.chance(96) { format!("v{index}") } else { "missing".into() };
            spec["volumeName"] = json!(volume);
            self.maybe(
                95,
                &mut metadata,
                "annotations",
                |_| json!({"pv.kubernetes.io/bind-completed": "yes"}),
            );
        } else {
            self.maybe(15, &mut metadata, "annotations", |it| {
                let selected = json!({"volume.kubernetes.io/selected-node": it.node_name()});
                it.pick(&[selected, json!({"volume.beta.kubernetes.io/storage-class": "zonal"})])
            });
            if metadata["annotations"].to_string().contains("storage-class") {
                spec["storageClassName"] = Value::Null;
            }
        }
        self.maybe(3, &mut metadata, "deletionTimestamp", |_| "2026-01-01T00:00:00Z");
        let mut claim = json!({"metadata": metadata, "spec": spec});
        self.maybe(3, &mut claim, "status", |_| json!({"phase": "Lost"}));
        object("PersistentVolumeClaim", Some(namespace), name, claim)
    }

    fn volume(&mut self, index: usize) -> Value {
        let modes = ["ReadWriteOnce", "ReadWriteMany"][..self.rng.usize(1..=2)].to_vec();
        let (mut spec, mut labels) = (self.traits(modes), json!({}));
        // No two are equally large, or the choice between them would be anyone's.
        spec["capacity"] = json!({"storage": (self.pick(&[1u64, 5, 10, 10]) << 30) + index as u64});
        match self.rng.u8(..10) {
            0 => spec["nfs"] = json!({"server": "nowhere", "path": "/"}),
            1 => spec["awsElasticBlockStore"] = json!({"volumeID": format!("vol-{index}")}),
            _ => {
                spec["csi"] = json!({"driver": DRIVERS[0], "volumeHandle": format!("h{index}")});
                self.maybe(5, &mut spec, "volumeAttributesClassName", |_| "gold");
            }
        }
        self.maybe(
            if index < BOUND { 50 } else { 92 },
            &mut spec,
            "nodeAffinity",
            |it| json!({"required": {"nodeSelectorTerms": it.several(2, Self::node_term)}}),
        );
        self.maybe(40, &mut labels, "speed", |_| "fast");
        for key in [ZONE, OLD_ZONE] {
            self.maybe(15, &mut labels, key, |it| it.some(&ZONES, 2).join("__"));
        }
        let mut volume = json!({"metadata": {"labels": labels}});
        if index < BOUND || index < CLAIMS && self.chance(20) {
            spec["claimRef"] = json!({"namespace": NAMESPACES[0], "name": format!("c{index}")});
            self.maybe(15, &mut spec["claimRef"], "uid", |_| "another");
        }
        self.maybe(
            if index < BOUND { 0 } else { 92 },
            &mut volume,
            "status",
            |_| json!({"phase": "Available"}),
        );
        self.maybe(3, &mut volume["metadata"], "deletionTimestamp", |_| "2026-01-01T00:00:00Z");
        volume["spec"] = spec;
        object("PersistentVolume", None, &format!("v{index}"), volume)
    }

    fn capacity(&mut self, name: &str) -> Value {
        let mut capacity = json!({"storageClassName": self.pick(&["zonal", "zonal", "legacy"])});
        self.maybe(90, &mut capacity, "capacity", |it| it.pick(&SIZES));
        self.maybe(30, &mut capacity, "maximumVolumeSize", |it| it.pick(&SIZES));
        self.maybe(92, &mut capacity, "nodeTopology", |it| match it.rng.u8(..8) {
            0 => json!({}),
            1 | 2 => json!({"matchLabels": {HOST: it.node_name()}}),
            _ => json!({"matchExpressions": [it.requirement(&[(ZONE, &ZONES)])]}),
        });
        object("CSIStorageCapacity", Some(NAMESPACES[0]), name, capacity)
    }

    fn node_drivers(&mut self, node: &str) -> Value {
        let drivers = self.some(&DRIVERS, 2).into_iter().map(|name| {
            let mut driver = json!({"name": name, "nodeID": node});
            self.maybe(85, &mut driver, "allocatable", |it| json!({"count": it.rng.u8(..=3)}));
            driver
        });
        object("CSINode", None, node, json!({"spec": {"drivers": drivers.collect::<Vec<_>>()}}))
    }
}
