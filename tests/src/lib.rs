pub mod cloud;
pub mod rig;
