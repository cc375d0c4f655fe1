//! `report` and `diff`, run as a user runs them. None of this needs privileges.

mod access;
mod browsers;
mod damage;
mod diff;
mod fixtures;
mod html;
mod html_data;
mod imports;
mod memory;
mod memory_views;
mod names;
mod outputs;
mod privacy;
mod readers;
mod recordings;
mod requests;
mod shaping;
mod support;
mod traces;
