//! DHCP, TFTP and boot scripts.
