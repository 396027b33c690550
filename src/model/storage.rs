//! Claims, volumes and the other objects that decide where a pod's disks can be.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StorageKind {}

#[derive(Clone, Debug, PartialEq)]
pub enum StorageObject {}

/// A write that starts binding a claim.
#[derive(Clone, Debug, PartialEq)]
pub enum StorageWrite {}
