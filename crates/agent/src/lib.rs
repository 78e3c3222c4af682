//! PID 1 of the deploy ramdisk, and the builder of that ramdisk.
