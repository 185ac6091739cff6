//! The faults. Each scenario does its harm and waits until the traffic has met it; the round then
//! heals the network and starts whatever is down.

mod catch_up;
mod clients;
mod clock;
mod crashes;
mod disks;
mod eightfold;
mod figures;
mod filling_disks;
mod identity;
mod large_answers;
mod lone_reboot;
mod members;
mod moves;
mod overload;
mod processes;
mod read_errors;
mod refusals;
mod slow_fsync;
mod small_memory;
mod splits;
mod stage;
mod wires;

use std::fmt;

use futures_util::future::LocalBoxFuture;

pub(super) use self::splits::Split;
use super::round::Stage;

/// What a scenario cannot run without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// More than a single node.
    Peers,
    /// Root, to mount disks.
    Root,
    /// A server built with the `fault-injection` feature.
    CrashPoints,
    /// A cluster that may get one more shard.
    RoomToSplit,
    Faketime,
    /// Linux and a C compiler, to build the library that fails a read or holds up an fsync.
    Shim,
    /// Minutes for one round. It runs only when it is named.
    Time,
    /// The machine to itself, since it measures. It is no part of a random mix.
    Quiet,
}

pub struct Scenario {
    pub name: &'static str,
    pub about: &'static str,
    pub needs: &'static [Need],
    pub(super) fault: for<'a> fn(&'a mut Stage<'_>) -> LocalBoxFuture<'a, ()>,
}

impl Scenario {
    pub fn named(name: &str) -> Option<&'static Self> {
        SCENARIOS.iter().find(|scenario| scenario.name == name)
    }

    /// Whether a split beside it can find a disk full, and so be cancelled.
    pub(super) fn fills_disks(&self) -> bool {
        ["disk-full", "disks-filling", "one-disk-filling", "snapshot-no-room"].contains(&self.name)
    }
}

impl Need {
    /// Whether this machine meets it, as far as that depends on the machine.
    pub fn is_met(self) -> bool {
        match self {
            Self::Root => super::testbed::Disk::can_be_mounted(),
            Self::Faketime => clock::library().is_some(),
            Self::Shim => super::testbed::Shim::can_be_built(),
            Self::Peers | Self::CrashPoints | Self::RoomToSplit | Self::Time | Self::Quiet => true,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Peers => "peers",
            Self::Root => "root",
            Self::CrashPoints => "crash points",
            Self::RoomToSplit => "room for a shard",
            Self::Faketime => "libfaketime",
            Self::Shim => "Linux and cc",
            Self::Time => "some minutes",
            Self::Quiet => "a quiet machine",
        })
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<23} {}", self.name, self.about)?;
        let mut unusual =
            self.needs.iter().filter(|need| !matches!(need, Need::Peers | Need::RoomToSplit));
        unusual.try_for_each(|need| write!(f, " (needs {need})"))
    }
}

macro_rules! scenarios {
    ($($name:literal [$($need:ident),*] $fault:path, $about:literal;)*) => {
        pub const SCENARIOS: &[Scenario] = &[$(Scenario {
            name: $name,
            about: $about,
            needs: &[$(Need::$need),*],
            fault: |stage| Box::pin($fault(stage)),
        }),*];
    };
}

scenarios! {
    "kill-leader" [Peers] processes::kill_leader, "kill a node that leads a group";
    "kill-follower" [Peers] processes::kill_follower, "kill the node that leads least";
    "kill-router" [Peers] processes::kill_router, "kill the process that is only a router";
    "kill-all" [] processes::kill_all, "kill every process, and read the moment they return";
    "pause-leader" [Peers] processes::pause_leader, "stop a leader past an election, then resume it";
    "isolate-leader" [Peers] wires::isolate_leader, "cut a leader off from all but its clients";
    "isolate-router" [Peers] wires::isolate_router, "cut a router off from every node";
    "cut-link" [Peers] wires::cut_link, "cut the link between a leader and one follower";
    "cut-direction" [Peers] wires::cut_direction, "cut one direction to or from a leader";
    "lost-replies" [Peers] wires::lose_replies, "lose replies to clients and routers, across a failover";
    "cancelled" [] wires::cancel_requests, "hang up on requests that share peer connections";
    "power-cut-one" [Peers, Root] disks::cut_one, "cut the power of a leader";
    "power-cut-all" [Root] disks::cut_all, "cut the power of every node at once";
    "power-cut-copied" [Root] disks::cut_after_copy, "cut the power of a node whose folder has just been copied into place";
    "disk-full" [Root] disks::fill, "take the last byte of a node's disk, then make room";
    "disks-filling" [Root] filling_disks::all_together, "fill every disk up to its reserve, then make room";
    "one-disk-filling" [Peers, Root] filling_disks::one_of_three, "take most of one node's reserve, while the others write on";
    "snapshot-no-room" [Peers, Root] filling_disks::no_room_for_a_snapshot, "bring a node back to a purged log, with a full disk";
    "fsync-fails" [Root] disks::fail_fsync, "fail a node's writeback, then mend it";
    "slow-fsync" [Shim] slow_fsync::hold_up_a_flush, "hold up one fsync of the log's tables, under many small writes";
    "read-error" [Shim] read_errors::a_few, "fail one read in a few kinds of file, running and at start-up";
    "read-error-sweep" [Shim, Time] read_errors::sweep, "fail one read after another in every kind of file";
    "damage" [Peers] members::damage, "flip or cut off bytes in a node's log or store";
    "wipe" [Peers] members::wipe, "restart a wiped node whose vote would lose writes";
    "stranger" [Peers] members::stranger, "put another cluster's node at a member's address";
    "rollback" [Peers] identity::rollback, "put back an earlier copy of a folder whose vote would lose writes";
    "copied-folder" [Peers] identity::copied_folder, "start a copy of a running node's folder at another address";
    "new-addresses" [Peers] identity::new_addresses, "restart every node at a new address, and back";
    "swapped-addresses" [Peers] identity::swapped_addresses, "restart two nodes at each other's addresses, and back";
    "far-behind" [Peers] crashes::far_behind, "keep a follower away until the log is purged";
    "garbled-snapshot" [Peers] crashes::garbled_snapshot, "flip bits in snapshots on their way";
    "crash-apply" [CrashPoints] crashes::in_apply, "abort a node while it applies entries";
    "crash-checkpoint" [CrashPoints] crashes::in_checkpoint, "abort a node inside a checkpoint";
    "crash-snapshot-send" [Peers, CrashPoints] crashes::in_snapshot_send, "abort a snapshot's sender";
    "crash-snapshot-install" [Peers, CrashPoints] crashes::in_snapshot_install, "abort a snapshot's receiver";
    "crash-first-start" [Peers, CrashPoints] crashes::in_first_start, "abort a founder and a joiner in their first start";
    "clock-step" [Faketime] clock::step, "step a node's wall clock forwards and back";
    "move" [Peers] moves::there_and_back, "move replicas to a new node and back, killing an end or the coordinator";
    "split" [RoomToSplit] splits::under_writes, "split a shard while both of its halves are written to";
    "split-crash-one" [Peers, RoomToSplit, CrashPoints] splits::crash_one, "abort a node in a split; five rounds try each stage";
    "split-crash-all" [RoomToSplit, CrashPoints] splits::crash_all, "the same for every node at once";
    "split-cut-one" [Peers, RoomToSplit, Root, CrashPoints] splits::cut_one, "cut the power of a node in a split; five rounds try each stage";
    "split-cut-all" [RoomToSplit, Root, CrashPoints] splits::cut_all, "the same for every node at once";
    "split-no-room" [RoomToSplit, Root] splits::without_room, "ask for a split on full disks, then make room";
    "split-cancelled" [RoomToSplit, Root, CrashPoints] splits::cancelled, "fill the disks in the middle of a split, then make room and split again";
    "bad-clients" [] clients::misbehave, "slow clients, endless headers and endless bodies";
    "large-answers" [Peers] large_answers::visit_the_largest_link, "send 600 visitors at once, through a follower, to the largest link";
    "early-refusals" [] refusals::of_large_bodies, "send bodies of 8 MB that are refused before they are read";
    "no-descriptors" [] clients::use_up_descriptors, "open more connections than a node has descriptors";
    "quorum-loss" [Peers] figures::quorum_loss, "kill two of three nodes, and see what still works";
    "lone-reboot" [Peers] lone_reboot::serves_what_it_holds, "kill two of three nodes, and restart the third";
    "lone-reboot-edit" [Peers] lone_reboot::never_goes_back, "kill every node just after one has served an edit, and restart that one";
    "lone-reboot-behind" [Peers] lone_reboot::with_replicas_behind, "restart the only survivor, whose replicas lack edits that it has served";
    "lone-reboot-clock" [Peers, Faketime] lone_reboot::with_a_wrong_clock, "restart the only survivor with its wall clock set back or ahead";
    "catch-up" [Peers, Quiet] catch_up::with_a_small_cache, "wipe a node under heavy writes, with one shard many times its cache";
    "catch-up-defaults" [Peers, Quiet] catch_up::with_defaults, "the same with default settings and five million links";
    "copy-interrupted" [Peers, Quiet] catch_up::interrupt_a_copy, "pause a leader's followers while it sends a large snapshot";
    "grow" [Peers, Quiet] catch_up::grow, "grow from one node to three under heavy writes";
    "eightfold" [Peers, Quiet] eightfold::under_steady_calls, "split one shard of five million links into eight, across five nodes";
    "failover" [Peers, Quiet] figures::failover, "time ten failovers";
    "small-memory" [Root, Quiet] small_memory::a_million_links, "import and visit a million links in 256 MB";
    "overload" [Quiet] overload::tenfold, "offer ten times the sustainable load";
}
