//! Tells the variables that Kubernetes sets for each Service, such as `rowmill-admin`, from settings.
//!
//! A name alone cannot: `ROWMILL_TRANSFORM_PARAMS_SERVICE_HOST` may be either. But Kubernetes always
//! sets a whole family, in which `NAME_PORT_80_TCP` repeats the address in `NAME_SERVICE_HOST`.

use std::collections::BTreeMap;

/// No setting has a name of this Service's family, so it needs no proof.
const OUR_OWN: &str = "ROWMILL";
const PROTOCOLS: [&str; 3] = ["tcp", "udp", "sctp"];

pub fn remove_service_links(variables: &mut BTreeMap<String, String>) {
    let services = variables.iter().filter_map(|(name, host)| {
        let service = name.strip_suffix("_SERVICE_HOST")?;
        let repeats_host = |(name, value): (&String, &String)| {
            is_link(service, name, value) && host_of(value) == Some(host.as_str())
        };
        variables.iter().any(repeats_host).then(|| service.to_owned())
    });
    let services: Vec<_> = services.chain([OUR_OWN.to_owned()]).collect();
    variables.retain(|name, value| !services.iter().any(|service| is_link(service, name, value)));
}

fn is_link(service: &str, name: &str, value: &str) -> bool {
    let Some(rest) = name.strip_prefix(service) else { return false };
    match rest.split('_').collect::<Vec<_>>()[..] {
        ["", "SERVICE", "HOST"] | ["", "SERVICE", "PORT", ..] => true,
        // A pod's own ROWMILL_ADMIN_PORT overrides the one for a Service named rowmill-admin.
        ["", "PORT"] => host_of(value).is_some(),
        ["", "PORT", port, protocol] | ["", "PORT", port, protocol, "PROTO" | "PORT" | "ADDR"] => {
            port.parse::<u16>().is_ok() && PROTOCOLS.contains(&&*protocol.to_lowercase())
        }
        _ => false,
    }
}

/// The host in `tcp://HOST:PORT`.
fn host_of(value: &str) -> Option<&str> {
    let (protocol, address) = value.split_once("://")?;
    let (host, _) = address.rsplit_once(':')?;
    PROTOCOLS.contains(&protocol).then(|| host.trim_matches(['[', ']']))
}
