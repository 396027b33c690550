//! Random pods. Some name the RuntimeClass `heavy`, for its overhead.

use serde_json::{Value, json};

use super::{EFFECTS, HOST, NAMESPACES, Random, ZONE, ZONES, object, without_nulls};

const APPS: [&str; 3] = ["web", "db", "etl"];
const KEYS: [&str; 3] = [HOST, ZONE, "rack"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

type AddRule = fn(&mut Random, &mut Value);

impl Random {
    /// A waiting pod with a few rules, so that one seldom hides another. Then any claim made for it.
    pub fn probe(&mut self, name: &str) -> (Value, Option<Value>) {
        let mut pod = self.plain(name);
        let mut own_claim = None;
        for rule in self.several(3, |it| it.rng.u8(..16)) {
            let spec = &mut pod["spec"];
            match rule {
                0 | 1 => self.add_requests(spec),
                2 => self.add_node_rules(spec),
                3 => self.add_ports(spec),
                4 | 5 => self.add_pod_terms(spec, "podAffinity"),
                6 | 7 => self.add_pod_terms(spec, "podAntiAffinity"),
                8..=10 => self.add_spread(spec),
                11..=14 => self.add_volumes(spec),
                _ => own_claim = self.add_ephemeral_volume(&mut pod),
            }
        }
        // `add_volumes` may have replaced the ephemeral one, and a spare claim does no harm.
        (without_nulls(pod), own_claim)
    }

    pub(super) fn running(&mut self, name: &str) -> Value {
        let mut pod = self.plain(name);
        let spec = &mut pod["spec"];
        spec["nodeName"] = json!(self.node_name());
        let rules: [(u8, AddRule); 5] = [
            (12, Self::add_requests),
            (30, Self::add_ports),
            (40, Self::add_volumes),
            (6, |it, spec| it.add_pod_terms(spec, "podAntiAffinity")),
            (10, |it, spec| it.add_pod_terms(spec, "podAffinity")),
        ];
        for (percent, add) in rules {
            if self.chance(percent) {
                add(self, spec);
            }
        }
        if self.chance(20) {
            pod["status"] = self.resize_status(&pod["spec"]);
        }
        self.maybe(12, &mut pod["metadata"], "deletionTimestamp", |_| "2026-01-01T00:00:00Z");
        without_nulls(pod)
    }

    fn plain(&mut self, name: &str) -> Value {
        let mut labels = json!({});
        self.maybe(92, &mut labels, "app", |it| it.pick(&APPS));
        self.maybe(60, &mut labels, "tier", |it| it.pick(&["1", "2"]));
        self.maybe(70, &mut labels, "rev", |it| it.pick(&["1", "2"]));
        let requests = json!({"cpu": self.pick(&["0", "100m", "250m"]), "memory": "256Mi"});
        let main = json!({"name": "main", "image": "none", "resources": {"requests": requests}});
        let mut spec = json!({"containers": [main]});
        self.maybe(45, &mut spec, "tolerations", |it| it.several(3, Self::toleration));
        let namespace = Some(self.namespace_name());
        object("Pod", namespace, name, json!({"metadata": {"labels": labels}, "spec": spec}))
    }

    fn toleration(&mut self) -> Value {
        let key = self.pick(&["spot", "gpu", "node.kubernetes.io/unschedulable", ""]);
        let mut toleration = if key.is_empty() || self.chance(50) {
            json!({"key": key, "operator": "Exists"})
        } else {
            json!({"key": key, "operator": self.pick(&["", "Equal"]), "value": self.pick(&["", "x"])})
        };
        self.maybe(40, &mut toleration, "effect", |it| it.pick(&EFFECTS));
        toleration
    }

    fn container(&mut self, name: String) -> Value {
        let mut resources = json!({"requests": {}});
        let requests = &mut resources["requests"];
        self.maybe(85, requests, "cpu", |it| it.pick(&["250m", "500m", "750m", "1", "1500m"]));
        self.maybe(60, requests, "memory", |it| it.pick(&["512Mi", "1G", "2Gi"]));
        self.maybe(10, requests, "ephemeral-storage", |_| "3Gi");
        self.maybe(
            12,
            &mut resources,
            "limits",
            |_| json!({"example.com/gpu": "1", "memory": "2Gi"}),
        );
        json!({"name": name, "image": "none", "resources": resources})
    }

    fn add_requests(&mut self, spec: &mut Value) {
        let count = self.rng.usize(1..=2);
        spec["containers"] = (0..count).map(|at| self.container(format!("c{at}"))).collect();
        let inits = (0..self.rng.usize(..=3)).map(|at| {
            let mut init = self.container(format!("i{at}"));
            self.maybe(45, &mut init, "restartPolicy", |_| "Always");
            init
        });
        spec["initContainers"] = inits.collect();
        self.maybe(25, spec, "runtimeClassName", |_| "heavy");
        spec["resources"] = Value::Null;
        if self.chance(20) {
            // The pod may not ask for less than its containers.
            for list in ["containers", "initContainers"] {
                for container in spec[list].as_array_mut().unwrap() {
                    container["resources"]["requests"]["cpu"] = json!("100m");
                }
            }
            spec["resources"] = json!({"requests": {"cpu": self.pick(&["1", "2", "3"])}});
        }
    }

    fn resize_status(&mut self, spec: &Value) -> Value {
        let mut status = json!({});
        for (list, field) in
            [("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")]
        {
            let report = |container: &Value| {
                let mut cpu = || json!({"cpu": self.pick(&["50m", "500m", "1500m"])});
                let mut report = json!({"name": container["name"], "allocatedResources": cpu()});
                let applied = json!({"requests": cpu()});
                self.maybe(85, &mut report, "resources", |_| applied);
                report
            };
            status[field] = spec[list].as_array().into_iter().flatten().map(report).collect();
        }
        self.maybe(50, &mut status, "conditions", |it| {
            let reason = it.pick(&["Infeasible", "Deferred"]);
            json!([{"type": "PodResizePending", "status": "True", "reason": reason}])
        });
        status
    }

    fn add_node_rules(&mut self, spec: &mut Value) {
        self.maybe(30, spec, "nodeSelector", |it| json!({ZONE: it.pick(&ZONES)}));
        let affinity = &mut spec["affinity"]["nodeAffinity"];
        self.maybe(
            85,
            affinity,
            REQUIRED,
            |it| json!({"nodeSelectorTerms": it.several(3, Self::node_term)}),
        );
        self.maybe(
            30,
            affinity,
            PREFERRED,
            |it| json!([{"weight": 10, "preference": it.node_term()}]),
        );
    }

    fn add_ports(&mut self, spec: &mut Value) {
        let mut port = json!({"containerPort": 80, "hostPort": self.pick(&[80, 80, 81])});
        self.maybe(30, &mut port, "protocol", |it| it.pick(&["TCP", "UDP"]));
        self.maybe(50, &mut port, "hostIP", |it| it.pick(&["0.0.0.0", "127.0.0.1", "127.0.0.2"]));
        if self.chance(75) || spec["resources"].is_object() {
            spec["containers"][0]["ports"] = json!([port]);
        } else {
            let mut init = json!({"name": "init", "image": "none", "ports": [port]});
            self.maybe(60, &mut init, "restartPolicy", |_| "Always");
            spec["initContainers"] = json!([init]);
        }
    }

    /// A term or a constraint, with its selector if it has one.
    fn selecting(&mut self, key: &str) -> Value {
        let mut rule = json!({"topologyKey": key});
        if self.chance(95) {
            let mut selector = json!({});
            self.maybe(70, &mut selector, "matchLabels", |it| json!({"app": it.pick(&APPS)}));
            self.maybe(35, &mut selector, "matchExpressions", |it| {
                it.several(2, |it| it.requirement(&[("app", &APPS), ("tier", &["1", "2"])]))
            });
            rule["labelSelector"] = selector;
            self.maybe(15, &mut rule, "matchLabelKeys", |_| vec!["rev"]);
        }
        rule
    }

    fn pod_term(&mut self) -> Value {
        let key = self.pick(&KEYS);
        let mut term = self.selecting(key);
        if let Some(keys) = term.as_object_mut().unwrap().remove("matchLabelKeys") {
            term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = keys;
        }
        self.maybe(20, &mut term, "namespaces", |it| it.some(&NAMESPACES, 2));
        self.maybe(20, &mut term, "namespaceSelector", |it| {
            it.pick(&[json!({}), json!({"matchLabels": {"team": "x"}})])
        });
        term
    }

    fn add_pod_terms(&mut self, spec: &mut Value, field: &str) {
        let rules = &mut spec["affinity"][field];
        self.maybe(90, rules, REQUIRED, |it| it.several(2, Self::pod_term));
        self.maybe(
            25,
            rules,
            PREFERRED,
            |it| json!([{"weight": 50, "podAffinityTerm": it.pod_term()}]),
        );
    }

    fn add_spread(&mut self, spec: &mut Value) {
        let constraints = self.some(&KEYS, 2).into_iter().map(|key| {
            let mut rule = self.selecting(key);
            rule["maxSkew"] = json!(self.pick(&[1, 1, 1, 2]));
            rule["whenUnsatisfiable"] = json!("ScheduleAnyway");
            if self.chance(88) {
                rule["whenUnsatisfiable"] = json!("DoNotSchedule");
                self.maybe(25, &mut rule, "minDomains", |it| it.rng.u8(1..=4));
            }
            for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
                self.maybe(50, &mut rule, policy, |it| it.pick(&["Honor", "Ignore"]));
            }
            rule
        });
        spec["topologySpreadConstraints"] = constraints.collect();
        if self.chance(25) {
            self.add_node_rules(spec);
        }
    }
}
