//! The system's limits, its disk and its clock.

use std::path::Path;

use socket2::{Domain, Socket, Type};

use super::{Findings, Level, warning_if};
use crate::serve::Settings;

/// Enough for a few thousand players.
const BUFFER_BYTES_ADVISED: usize = 4 << 20;
/// For the store, other nodes and logs.
const SPARE_FILES: u64 = 256;
/// HTTP gives the time to a second, and a loaded machine adds to that.
const CLOCK_ERROR_S_ADVISED: f64 = 5.0;
/// Past this, short-lived tokens and the turns that nodes take at ACME go wrong.
const CLOCK_ERROR_S_MAX: f64 = 60.0;
const SET_CLOCK: &str = "run a time service, as by `timedatectl set-ntp true`";

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    check_buffers(settings.transport.socket_buffer_bytes, findings);
    let wanted = u64::from(settings.lobby.limits.connections.get()) + SPARE_FILES;
    let raise = format!("raise it to {wanted}, as by LimitNOFILE in systemd, or lower lobby.limits.connections");
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) => findings.judge("open files", warning_if(limit < wanted), format!("the limit is {limit}"), raise),
        Err(error) => findings.warning("open files", format!("cannot raise the limit: {error}"), raise),
    }
    #[cfg(target_os = "linux")]
    {
        linux::check_clock(findings);
        linux::check_folder(&settings.data, findings);
    }
}

fn check_buffers(asked: usize, findings: &mut Findings) {
    let wanted = asked.min(BUFFER_BYTES_ADVISED);
    let granted = Socket::new(Domain::IPV4, Type::DGRAM, None).and_then(|socket| {
        // Only Linux clamps a size. Where one is refused, the default stands and is reported.
        socket.set_recv_buffer_size(wanted).and(socket.set_send_buffer_size(wanted)).ok();
        let size = socket.recv_buffer_size()?.min(socket.send_buffer_size()?);
        // Linux reports twice what it granted.
        Ok(if cfg!(target_os = "linux") { size / 2 } else { size })
    });
    let remedy =
        format!("sysctl -w net.core.rmem_max={asked} net.core.wmem_max={asked}, and keep that in /etc/sysctl.d");
    match granted {
        Ok(granted) if granted >= wanted => findings.ok("buffers", format!("UDP may have {} KiB", granted >> 10)),
        Ok(granted) => {
            findings.warning("buffers", format!("UDP gets {} KiB, so a crowd will lose inputs", granted >> 10), remedy);
        }
        Err(error) => findings.problem("buffers", format!("cannot make a UDP socket: {error}"), "allow this user UDP"),
    }
}

pub(super) fn compare_clocks(other: &str, ahead_s: f64, findings: &mut Findings) {
    let error_s = ahead_s.abs();
    let level = if error_s > CLOCK_ERROR_S_MAX { Level::Problem } else { warning_if(error_s > CLOCK_ERROR_S_ADVISED) };
    findings.judge("clock", level, format!("it is {error_s:.1} s from that of {other}"), SET_CLOCK);
}

/// For a file with secrets.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(super) fn check_private(check: &'static str, file: &Path, findings: &mut Findings) {
    #[cfg(unix)]
    if file.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o004 != 0) {
        findings.warning(
            check,
            format!("any user can read {}", file.display()),
            format!("chmod o= {}", file.display()),
        );
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;

    use rustix::fs::{Access, access, statvfs};

    use super::{Findings, SET_CLOCK, warning_if};

    const FREE_MIB_ADVISED: u64 = 1024;
    const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

    pub fn check_clock(findings: &mut Findings) {
        // SAFETY: all zeros is a valid `timex`, and with no modes set the call only fills it in.
        let state = unsafe { libc::adjtimex(&mut std::mem::zeroed()) };
        match state {
            -1 => findings.warning("clock", "the system will not say whether it is synchronised", SET_CLOCK),
            libc::TIME_ERROR => findings.warning("clock", "nothing keeps it synchronised", SET_CLOCK),
            _ => findings.ok("clock", "it is synchronised"),
        }
        let source = std::fs::read_to_string(CLOCK_SOURCE).unwrap_or_default();
        if let source @ ("hpet" | "acpi_pm" | "xen" | "jiffies") = source.trim() {
            let finding = format!("its source is {source}, which is slow to read, and a tick reads it often");
            findings.warning("clock", finding, format!("write tsc to {CLOCK_SOURCE}, if the machine has it"));
        }
    }

    pub fn check_folder(data: &Path, findings: &mut Findings) {
        let nearest = data.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
        match access(nearest.join("."), Access::WRITE_OK).and_then(|()| statvfs(nearest)) {
            Ok(disk) => {
                let free_mib = (disk.f_bavail * disk.f_frsize) >> 20;
                let finding = format!("{} has {free_mib} MiB free", data.display());
                findings.judge("disk", warning_if(free_mib < FREE_MIB_ADVISED), finding, "make room, or move --data");
            }
            Err(error) => {
                let finding = format!("cannot write in {}: {error}", nearest.display());
                findings.problem("disk", finding, "give --data a folder that this user owns");
            }
        }
    }
}
