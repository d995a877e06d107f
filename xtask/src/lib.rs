//! Builds, installs and tests oxmpi.
