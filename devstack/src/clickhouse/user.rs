//! A user with limited rights, as a server's config file has it and as SQL makes it.

/// Has the name of its database.
#[derive(Clone)]
pub struct User {
    pub password: &'static str,
    /// Such as `SELECT ON DATABASE.events`, where `DATABASE` stands for the user's database.
    pub grants: Vec<String>,
    /// The settings of its profile.
    pub profile: Vec<(&'static str, &'static str)>,
}

impl User {
    pub fn new(grants: Vec<String>) -> Self {
        Self { password: "private-password", grants, profile: Vec::new() }
    }

    pub(super) fn statements(&self, name: &str) -> Vec<String> {
        let password = self.password;
        let settings: Vec<_> =
            self.profile.iter().map(|(setting, value)| format!("{setting} = '{value}'")).collect();
        let mut create = format!("CREATE USER OR REPLACE {name} IDENTIFIED BY '{password}'");
        if !settings.is_empty() {
            create += &format!(" SETTINGS {}", settings.join(", "));
        }
        let grants = self.grants(name).map(|grant| format!("{grant} TO {name}"));
        [create].into_iter().chain(grants).collect()
    }

    fn grants(&self, name: &str) -> impl Iterator<Item = String> {
        let database = format!("ON {name}");
        (self.grants.iter())
            .map(move |grant| format!("GRANT {}", grant.replace("ON DATABASE", &database)))
    }
}

/// A `users.xml` with `default`, who may do anything, and `user`.
pub fn users_file(name: &str, user: Option<&User>) -> String {
    const LOCAL: &str = "<networks><ip>127.0.0.1</ip></networks>";
    // Undoes what chDB has from `clickhouse local`.
    const AS_A_SERVER: &str = "<implicit_select>0</implicit_select>\
        <storage_file_read_method>pread</storage_file_read_method>";
    let (mut profile, mut entry) = (String::new(), String::new());
    if let Some(user) = user {
        profile.extend(user.profile.iter().map(|(key, value)| format!("<{key}>{value}</{key}>")));
        let grants: String = user.grants(name).map(|it| format!("<query>{it}</query>")).collect();
        // A user without grants would have them all.
        let grants = format!("<grants><query>GRANT USAGE ON *.*</query>{grants}</grants>");
        let password = format!("<password>{}</password>", user.password);
        entry = format!("<{name}>{password}{LOCAL}<profile>own</profile>{grants}</{name}>");
    }
    format!(
        "<clickhouse>
            <profiles><default>{AS_A_SERVER}</default><own>{AS_A_SERVER}{profile}</own></profiles>
            <quotas><default/></quotas>
            <users><default><password/>{LOCAL}<profile>default</profile></default>{entry}</users>
        </clickhouse>"
    )
}
