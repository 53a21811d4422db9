//! Finding columns by their usual names.

use super::ColumnChoice;
use super::table::Columns;

/// What a column is for.
pub(super) struct Role {
    pub name: &'static str,
    /// Usual names, in [`plain`] spelling. One from an earlier group wins; two from one are a doubt.
    usual: &'static [&'static [&'static str]],
}

pub(super) const USER: Role = Role {
    name: "user",
    usual: &[
        &["userid"],
        &["user", "uid", "userkey", "useridx", "iduser"],
        &[
            "customerid",
            "visitorid",
            "reviewerid",
            "clientid",
            "memberid",
            "accountid",
            "custid",
            "buyerid",
            "personid",
            "playerid",
        ],
        &[
            "username",
            "customer",
            "visitor",
            "reviewer",
            "client",
            "member",
            "distinctid",
            "anonymousid",
            "userpseudoid",
        ],
        &["sessionid", "session", "usersession"],
    ],
};

pub(super) const ITEM: Role = Role {
    name: "item",
    usual: &[
        &["itemid"],
        &["item", "iid", "itemkey", "itemidx", "iditem"],
        &[
            "productid",
            "movieid",
            "articleid",
            "trackid",
            "songid",
            "videoid",
            "bookid",
            "gameid",
            "appid",
            "contentid",
            "businessid",
            "newsid",
            "recipeid",
            "venueid",
            "listingid",
            "skuid",
            "asin",
        ],
        &["sku", "stockcode", "isbn", "parentasin", "productcode"],
        &["product", "movie", "article", "track", "song", "video", "book", "game"],
    ],
};

pub(super) const TIME: Role = Role {
    name: "time",
    usual: &[
        &["timestamp", "datetime"],
        &[
            "eventtime",
            "eventtimestamp",
            "ts",
            "unixtime",
            "unixtimestamp",
            "unixreviewtime",
            "timestampms",
            "tsms",
            "timems",
            "epoch",
        ],
        &["time"],
        &["createdat", "occurredat", "created"],
        &["date", "eventdate", "orderdate", "invoicedate", "purchasedate", "tdat"],
    ],
};

pub(super) const TITLE: Role = Role {
    name: "title",
    usual: &[
        &["title", "itemtitle", "producttitle", "movietitle"],
        &["name", "itemname", "productname", "appname"],
        &["label", "description"],
    ],
};

pub(super) const CATEGORY: Role = Role {
    name: "category",
    usual: &[
        &["category", "categories", "categoryname", "itemcategory", "productcategory"],
        &["genre", "genres", "categoryid", "categorycode"],
        &["class", "tags", "department", "producttype"],
    ],
};

/// `User ID`, `userId` and RecBole's `user_id:token` are all `userid`.
pub(super) fn plain(name: &str) -> String {
    let name = name.to_lowercase();
    let name = [":token", ":float"].iter().fold(&*name, |name, kind| name.trim_end_matches(kind));
    name.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The columns that are called `wanted`: exactly or, if none is, in another case or spacing.
fn called(names: &[String], wanted: &str) -> Vec<usize> {
    let matching = |test: &dyn Fn(&str) -> bool| {
        (0..names.len()).filter(|&n| test(&names[n])).collect::<Vec<_>>()
    };
    match matching(&|name| name == wanted) {
        exact if exact.is_empty() && !plain(wanted).is_empty() => {
            matching(&|name| plain(name) == plain(wanted))
        }
        exact => exact,
    }
}

impl Role {
    /// The columns that have the best name for this role.
    fn candidates(&self, names: &[String], is_free: impl Fn(usize) -> bool) -> Vec<usize> {
        let names: Vec<_> = names.iter().map(|name| plain(name)).collect();
        let groups = self.usual.iter().map(|group| {
            (0..names.len())
                .filter(|&n| is_free(n) && group.contains(&&*names[n]))
                .collect::<Vec<_>>()
        });
        groups.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// Whether `name` is among the least telling of its usual names.
    pub fn is_weak(&self, name: &str) -> bool {
        self.usual.last().is_some_and(|group| group.contains(&&*plain(name)))
    }

    /// The first of those in a table.
    pub fn best(&self, columns: &Columns) -> Option<usize> {
        self.candidates(&columns.names, |n| !columns.nested.contains(&n)).first().copied()
    }

    /// Whether a row of cells has this role's name in it.
    pub fn is_named_in(&self, cells: &[String], choice: &ColumnChoice) -> bool {
        match choice {
            ColumnChoice::Named(name) if name.parse::<usize>().is_err() => {
                !called(cells, name).is_empty()
            }
            _ => !self.candidates(cells, |_| true).is_empty(),
        }
    }

    /// This role's column, or `None` if it was left to the names and none of them is usual.
    pub fn find(
        &self,
        columns: &Columns,
        choice: &ColumnChoice,
        taken: &[usize],
    ) -> Result<Option<usize>, String> {
        let option = format!("--{}-col", self.name);
        match choice {
            ColumnChoice::None => Ok(None),
            ColumnChoice::Named(name) => columns.named(name, &option).map(Some),
            ColumnChoice::Auto => {
                let is_free = |n| !taken.contains(&n) && !columns.nested.contains(&n);
                columns.only(&self.candidates(&columns.names, is_free), &option)
            }
        }
    }
}

impl Columns {
    /// The column with this name or position, which `option` gave.
    pub(super) fn named(&self, name: &str, option: &str) -> Result<usize, String> {
        let position = name.parse().ok().filter(|n| (1..=self.names.len()).contains(n));
        match self.only(&called(&self.names, name), option)?.or(position.map(|n: usize| n - 1)) {
            Some(n) if self.nested.contains(&n) => Err(format!(
                "column {}, of {option}, is nested or of a type that cannot be read",
                self.describe(n)
            )),
            Some(n) => Ok(n),
            None => Err(format!(
                "{option} is {name:?}, which is no column's name or position (from 1); {self}"
            )),
        }
    }

    fn only(&self, found: &[usize], option: &str) -> Result<Option<usize>, String> {
        match *found {
            [first, second, ..] => Err(format!(
                "both column {} and column {} fit: choose one with {option}",
                self.describe(first),
                self.describe(second)
            )),
            _ => Ok(found.first().copied()),
        }
    }
}
