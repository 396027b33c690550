//! Seeded random devices, claims and the pods that use them.

use muster::sandbox::build::{ZONE, device_object, node, pod};
use serde_json::{Value, json};

use super::random::{Random, ZONES, without_nulls};

const EXTENDED: &str = "example.com/gpu";
/// None of them fails on any device, since kube-scheduler then gives no verdict.
const SELECTORS: [&str; 12] = [
    "device.attributes['gpu.example.com'].?model.orValue('') == 'big'",
    "has(device.attributes['gpu.example.com'].model) && device.attributes['gpu.example.com'].model.startsWith('s')",
    "device.capacity[device.driver].memory.compareTo(quantity('40Gi')) >= 0",
    "device.capacity[device.driver].memory.isLessThan(quantity('30G').add(1))",
    "device.attributes[device.driver].firmware.isGreaterThan(semver('1.9.0'))",
    "device.attributes[device.driver].firmware.major() == 1",
    "cel.bind(own, device.attributes[device.driver], own.index % 2 == 0 || own.healthy)",
    "'common.example.com' in device.attributes && device.attributes['common.example.com'].numa > 0",
    "device.attributes['common.example.com'].exists(name, name == 'numa')",
    "device.attributes[device.driver].index in [0, 1, 4]",
    "device.driver.matches('^g.u') && size(device.attributes['nobody.example.com']) == 0",
    "device.driver.substring(0, 3) != 'nic'",
];

fn selecting(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}

impl Random {
    /// Nodes, classes, slices, and claims that are allocated already.
    pub fn device_cluster(&mut self) -> Vec<Value> {
        let is_gpu = selecting("device.driver == 'gpu.example.com'");
        let mut objects = vec![
            device_object(
                "DeviceClass",
                "gpu",
                json!({"selectors": [is_gpu], "extendedResourceName": EXTENDED}),
            ),
            device_object(
                "DeviceClass",
                "big",
                json!({"selectors": [is_gpu, selecting(SELECTORS[0])]}),
            ),
            device_object(
                "DeviceClass",
                "nic",
                json!({"selectors": [selecting("device.driver == 'nic.example.com'")]}),
            ),
        ];
        let zone = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]});
        let mut slices = vec![self.slice("nic", "fabric", json!({"nodeSelector": zone}), 2)];
        for name in (0..self.nodes).map(|at| format!("n{at}")) {
            let (machine, here) = (node(&name).zone(self.pick(&ZONES)), json!({"nodeName": name}));
            slices.push(self.slice("nic", &name, here.clone(), 3));
            if self.chance(15) {
                objects.push(machine.resource(EXTENDED, "2").into());
                continue;
            }
            objects.push(machine.into());
            slices.push(self.slice("gpu", &name, here.clone(), 8));
            if self.chance(20) {
                let mut outdated = self.slice("gpu", &name, here, 8);
                outdated["metadata"]["name"] = json!(format!("outdated-{name}"));
                outdated["spec"]["pool"]["generation"] = json!(1);
                objects.push(outdated);
            }
        }
        for (at, slice) in slices.iter().enumerate() {
            let spec = &slice["spec"];
            let taken = spec["devices"].as_array().unwrap().iter().filter(|_| self.chance(20));
            let results = taken.map(|it| json!({"request": "r", "driver": spec["driver"], "pool": spec["pool"]["name"], "device": it["name"]}));
            let local = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [spec["nodeName"]]}]}]});
            let reach = if spec["nodeName"].is_null() { &spec["nodeSelector"] } else { &local };
            let class = &spec["driver"].as_str().unwrap()[..3];
            let request = json!({"name": "r", "exactly": {"deviceClassName": class}});
            let mut claim = device_object(
                "ResourceClaim",
                &format!("held{at}"),
                json!({"devices": {"requests": [request]}}),
            );
            claim["status"] = json!({"allocation": {"devices": {"results": Value::from_iter(results)}, "nodeSelector": reach}});
            objects.push(claim);
        }
        objects.extend(slices);
        objects
    }

    /// A pod, and the claims that it alone uses.
    pub fn device_probe(&mut self, name: &str) -> (Value, Vec<Value>) {
        let mut probe = pod(name).scheduler("default-scheduler");
        if self.chance(12) {
            return (probe.resource(EXTENDED, self.pick(&["1", "2", "4"])).into(), Vec::new());
        }
        let count = self.pick(&[1, 1, 1, 2]);
        let claims: Vec<_> =
            (0..count).map(|at| self.device_claim(&format!("{name}-{at}"))).collect();
        let mut names: Vec<_> = claims.iter().map(|it| it["metadata"]["name"].clone()).collect();
        if self.chance(10) {
            names.push(json!(format!("held{}", self.rng.usize(..3))));
        }
        let entries = names.iter().map(|name| json!({"name": name, "resourceClaimName": name}));
        probe = probe.spec(json!({"resourceClaims": Value::from_iter(entries)}));
        (probe.into(), claims)
    }

    fn slice(&mut self, kind: &str, pool: &str, mut spec: Value, most: usize) -> Value {
        let devices = (0..self.rng.usize(..=most)).map(|index| {
            let taint = json!([{"key": "worn", "value": self.pick(&["little", "much"]), "effect": self.pick(&["NoSchedule", "NoExecute"])}]);
            let attributes = json!({
                "index": {"int": index},
                "healthy": {"bool": self.chance(60)},
                "firmware": {"version": self.pick(&["1.2.0", "1.10.0", "2.0.0-rc.1", "1.9.0+b7"])},
                "model": (kind == "gpu").then(|| json!({"string": self.pick(&["big", "small"])})),
                "common.example.com/numa": self.chance(85).then(|| json!({"int": self.rng.u8(..2)})),
            });
            let capacity = json!({"memory": {"value": self.pick(&["24Gi", "40Gi", "80G"])}});
            without_nulls(json!({"name": format!("d{index}"), "attributes": attributes, "capacity": capacity, "taints": self.chance(15).then_some(taint)}))
        });
        spec["devices"] = devices.collect();
        spec["driver"] = json!(format!("{kind}.example.com"));
        spec["pool"] = json!({"name": pool, "generation": 2, "resourceSliceCount": 1});
        device_object("ResourceSlice", &format!("{kind}-{pool}"), spec)
    }

    fn device_claim(&mut self, name: &str) -> Value {
        let (mut requests, mut names) = (Vec::new(), Vec::new());
        for name in (0..self.pick(&[1, 1, 2, 3])).map(|at| format!("r{at}")) {
            if self.chance(25) {
                let ways = ["x", "y"].map(|name| self.ask(Some(name)));
                requests.push(json!({"name": name, "firstAvailable": ways}));
                names.push(format!("{name}/x"));
            } else {
                requests.push(json!({"name": name, "exactly": self.ask(None)}));
            }
            names.push(name);
        }
        let attribute = self.pick(&[
            "common.example.com/numa",
            "common.example.com/numa",
            "gpu.example.com/model",
        ]);
        let covered = if self.chance(50) { self.some(&names, names.len()) } else { Vec::new() };
        // Where `All` breaks a constraint on one node, kube-scheduler gives no verdict on any.
        let has_all = json!(requests).to_string().contains("All");
        let constraints = Vec::from_iter(
            (!has_all && self.chance(45))
                .then(|| json!({"matchAttribute": attribute, "requests": covered})),
        );
        device_object(
            "ResourceClaim",
            name,
            json!({"devices": {"requests": requests, "constraints": constraints}}),
        )
    }

    fn ask(&mut self, name: Option<&str>) -> Value {
        let selectors: Vec<_> =
            (0..self.pick(&[0, 0, 1, 1, 2])).map(|_| selecting(self.pick(&SELECTORS))).collect();
        let tolerations = [
            json!({"operator": "Exists"}),
            json!({"key": "worn", "operator": "Equal", "value": "little"}),
            json!({"key": "worn", "operator": "Exists", "effect": "NoSchedule"}),
        ];
        // kube-scheduler 1.34 goes back to the first alternative in the middle of a later `All`.
        let is_all = name != Some("y") && self.chance(12);
        without_nulls(json!({
            "name": name,
            "deviceClassName": self.pick(&["gpu", "gpu", "big", "nic"]),
            "selectors": selectors,
            "allocationMode": is_all.then_some("All"),
            "count": (!is_all).then(|| self.pick(&[1, 1, 1, 2, 3])),
            "tolerations": self.chance(30).then(|| [self.pick(&tolerations)]),
        }))
    }
}
