//! Short ways to write the objects that the demo, the tests and the benchmarks create.
//!
//! ```
//! use muster::sandbox::build::{job, node, pod, spark};
//!
//! let machine = node("a").cpu("8").zone("east");
//! let workers = job(pod("sweep").cpu("2").gang("auto").run_for("5s"), 4);
//! let etl = spark("etl", 3).queue("root.data").executors(|executor| executor.cpu("2"));
//! ```

mod devices;
mod node;
mod pod;
mod spark;

pub use devices::{GPU, RACK, claim_template, device_object, gpu_claim, gpu_class, gpus};
pub use node::{HOSTNAME, NodeBuilder, ZONE, node};
pub use pod::{PodBuilder, gang, job, pod};
pub use spark::{SparkBuilder, spark};
