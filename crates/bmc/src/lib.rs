//! Power and boot control over IPMI and Redfish.
