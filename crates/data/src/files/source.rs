//! Facts about each published file.

use std::path::{Path, PathBuf};

use super::{FetchError, Format};
use crate::KnownDataset;

/// What a downloaded file is checked against.
#[derive(Clone, Copy, Debug)]
pub enum Checksum {
    /// The MD5 of the file as it is served.
    Md5(&'static str),
    /// The SHA-256 of the unpacked bytes.
    UnpackedSha256(&'static str),
    /// None is known. The archive's own CRC still shows a damaged or cut-off file.
    Unknown,
}

/// A published file.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// Its dataset, whose name is also that of its folder.
    pub dataset: KnownDataset,
    /// The syntax of its lines.
    pub format: Format,
    /// Its name as published.
    pub file_name: &'static str,
    /// Its name once unpacked.
    pub unpacked_name: &'static str,
    /// Its address or, where a login is needed, that of its page.
    pub url: &'static str,
    /// Whether only a person can download it.
    pub needs_login: bool,
    /// What a download is checked against.
    pub checksum: Checksum,
    /// The terms of use and the paper to cite.
    pub terms: &'static str,
}

impl Source {
    /// The file of a dataset. `demo` has none.
    pub fn of(dataset: KnownDataset) -> Option<Self> {
        Some(match dataset {
            KnownDataset::Demo => return None,
            KnownDataset::Steam => Self {
                dataset,
                format: Format::SteamReviews,
                file_name: "steam_reviews.json.gz",
                unpacked_name: "steam_reviews.json",
                url: "https://cseweb.ucsd.edu/~wckang/steam_reviews.json.gz",
                needs_login: false,
                checksum: Checksum::UnpackedSha256(
                    "bfb3f26692cb063c0924e6292eef42502c07a01158efddf9edcbb2137d124428",
                ),
                terms: "For research use. Cite Kang and McAuley, ICDM 2018.",
            },
            KnownDataset::UserBehavior => Self {
                dataset,
                format: Format::UserBehavior,
                file_name: "UserBehavior.csv.zip",
                unpacked_name: "UserBehavior.csv",
                url: "https://tianchi.aliyun.com/dataset/649",
                needs_login: true,
                checksum: Checksum::UnpackedSha256(
                    "46fdd7d389c1ddc7922eb7d9014af5573a4a3045da28c6c46197636873d8f1a9",
                ),
                terms: "CC BY-NC-SA 4.0. Cite Zhu et al., KDD 2018.",
            },
            KnownDataset::MovieLens1M => Self {
                dataset,
                format: Format::MovieLens,
                file_name: "ml-1m.zip",
                unpacked_name: "ratings.dat",
                url: "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
                needs_login: false,
                checksum: Checksum::Md5("c4d9eecfca2ab87c1945afe126590906"),
                terms: "For research use; no redistribution or commercial use without permission \
                        (see the README in the archive). Cite Harper and Konstan, ACM TiiS 2015.",
            },
            KnownDataset::Beauty => Self {
                dataset,
                format: Format::AmazonReviews,
                file_name: "reviews_Beauty_5.json.gz",
                unpacked_name: "reviews_Beauty_5.json",
                url: "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Beauty_5.json.gz",
                needs_login: false,
                checksum: Checksum::Unknown,
                terms: "For research use. Cite McAuley, Targett, Shi and van den Hengel, SIGIR 2015.",
            },
        })
    }

    /// The file that has a dataset's item categories, if one is known.
    pub fn of_categories(dataset: KnownDataset) -> Option<Self> {
        let events = Self::of(dataset)?;
        match dataset {
            KnownDataset::Demo | KnownDataset::Beauty => None,
            KnownDataset::UserBehavior => Some(events),
            KnownDataset::MovieLens1M => Some(Self { unpacked_name: "movies.dat", ..events }),
            KnownDataset::Steam => Some(Self {
                file_name: "steam_games.json.gz",
                unpacked_name: "steam_games.json",
                url: "https://cseweb.ucsd.edu/~wckang/steam_games.json.gz",
                checksum: Checksum::Unknown,
                ..events
            }),
        }
    }

    /// The folder where the file belongs.
    pub fn folder(&self, data_dir: &Path) -> PathBuf {
        data_dir.join(self.dataset.name())
    }

    /// Refuses a file that only a person can download, saying where to get it and put it.
    pub fn check_public(&self, data_dir: &Path) -> Result<(), FetchError> {
        if !self.needs_login {
            return Ok(());
        }
        Err(FetchError::NeedsLogin {
            name: self.unpacked_name,
            url: self.url,
            folder: self.folder(data_dir),
        })
    }

    /// The file in `<data_dir>/<dataset>/`: as published, unpacked, gzipped or zipped.
    pub fn find(&self, data_dir: &Path) -> Option<PathBuf> {
        let (published, plain) = (self.file_name, self.unpacked_name);
        let stem = Path::new(plain).with_extension("");
        let names = [
            published.to_owned(),
            plain.to_owned(),
            format!("{plain}.gz"),
            format!("{plain}.zip"),
            format!("{}.zip", stem.display()),
            // Unzipping makes a folder that is named after the archive.
            format!("{}/{plain}", published.trim_end_matches(".zip")),
        ];
        let folder = self.folder(data_dir);
        let files = names.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
        // An empty file, as a failed download leaves, does not hide a real one.
        files.min_by_key(|path| path.metadata().is_ok_and(|file| file.len() == 0))
    }
}
