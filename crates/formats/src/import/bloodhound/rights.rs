//! The edge kinds, and the assumed success probability of each.

/// The source inherits the target's rights.
pub(super) const MEMBER_OF: &str = "MemberOf";
pub(super) const GET_CHANGES: &str = "GetChanges";
pub(super) const GET_CHANGES_ALL: &str = "GetChangesAll";
pub(super) const DC_SYNC: &str = "DCSync";

/// For a custom edge kind of an OpenGraph file.
pub(super) const UNKNOWN_KIND_PROBABILITY: f64 = 0.5;

/// Assumed, not measured. In order: rights that need no action, rights that need one known technique, rights that
/// also have a precondition or are conspicuous, and logins that give no privilege by themselves.
const EDGE_PROBABILITIES: [(f64, &[&str]); 4] = [
    (1.0, &[MEMBER_OF, "HasSIDHistory", "DCFor", DC_SYNC]),
    (
        0.9,
        &[
            "AdminTo",
            "GenericAll",
            "Owns",
            "WriteDacl",
            "WriteOwner",
            "AllExtendedRights",
            "AddMember",
            "AddSelf",
            "ReadLAPSPassword",
            "ReadGMSAPassword",
            "DumpSMSAPassword",
            "SameForestTrust",
        ],
    ),
    (
        0.6,
        &[
            "HasSession",
            "GenericWrite",
            "ForceChangePassword",
            "AddKeyCredentialLink",
            "AddAllowedToAct",
            "WriteAccountRestrictions",
            "AllowedToAct",
            "AllowedToDelegate",
            "CoerceToTGT",
            "Contains",
            "GPLink",
            "WriteGPLink",
        ],
    ),
    (0.3, &["CanRDP", "CanPSRemote", "ExecuteDCOM", "SQLAdmin", "WriteSPN"]),
];

/// Kinds that give no control alone.
const PARTIAL_RIGHTS: [&str; 11] = [
    GET_CHANGES,
    GET_CHANGES_ALL,
    "GetChangesInFilteredSet",
    "Enroll",
    "AutoEnroll",
    "WritePKINameFlag",
    "WritePKIEnrollmentFlag",
    "ManageCA",
    "ManageCertificates",
    "CrossForestTrust",
    "TrustedBy",
];

pub(super) fn get_probability(kind: &str) -> Option<f64> {
    EDGE_PROBABILITIES.iter().find(|(_, kinds)| kinds.contains(&kind)).map(|&(p, _)| p)
}

pub(super) fn is_partial(kind: &str) -> bool {
    PARTIAL_RIGHTS.contains(&kind)
}

/// The edge that membership of a computer's local group gives, by the end of the group's identifier.
pub(super) fn get_local_group_edge_kind(id: &str) -> Option<&'static str> {
    match id.rsplit('-').next()? {
        "544" => Some("AdminTo"),
        "555" => Some("CanRDP"),
        "562" => Some("ExecuteDCOM"),
        "580" => Some("CanPSRemote"),
        _ => None,
    }
}
