//! The typist, and where a typed workload is cut.
