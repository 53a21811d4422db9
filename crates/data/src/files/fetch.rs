//! Downloading a published file.
//!
//! Bytes go to `<file>.part`, which a later download continues. The file gets its real name only
//! once it is whole and checked. One that fails the check is kept as `<file>.unverified`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use sha2::Digest;
use ureq::http::StatusCode;

use super::archive::{Packing, with_unpacked};
use super::{Checksum, Source};

/// Why a dataset's file is not in place.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum FetchError {
    #[error(
        "{name} needs a login, so it cannot be downloaded for you. Get it from {url} and put it \
         (plain, gzipped or zipped) in {folder}"
    )]
    NeedsLogin { name: &'static str, url: &'static str, folder: PathBuf },
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error("another download is already writing {path}")]
    Busy { path: PathBuf },
    #[error(
        "cannot download {url}: {cause}. Run the command again to continue, or download the file \
         yourself to {path}"
    )]
    Transfer { url: String, cause: String, path: PathBuf },
    #[error(
        "the download failed its check: {problem}. It is kept as {kept}. Delete it to download \
         again, or use it as it is with `seqrec fetch {dataset} --accept-mismatch \
         --data-dir \"{data_dir}\"`"
    )]
    Mismatch { problem: String, kept: PathBuf, dataset: &'static str, data_dir: PathBuf },
}

/// How to download a dataset.
#[derive(Clone, Debug)]
pub struct Download {
    /// A URL under which the files lie by their published names, to use instead of the publishers'.
    pub mirror: Option<String>,
    /// Use a file that fails its check.
    pub accept_mismatch: bool,
    /// How long the server may stay silent.
    pub patience: Duration,
}

impl Default for Download {
    fn default() -> Self {
        Self { mirror: None, accept_mismatch: false, patience: Duration::from_secs(60) }
    }
}

impl Download {
    /// The address that `source` is downloaded from.
    pub fn url(&self, source: &Source) -> String {
        match &self.mirror {
            Some(mirror) => format!("{}/{}", mirror.trim_end_matches('/'), source.file_name),
            None => source.url.to_owned(),
        }
    }

    /// Puts `source` in its folder under `data_dir`, and returns its path.
    ///
    /// `progress` gets the bytes so far and, if the server says, the bytes in all.
    pub fn fetch(
        &self,
        source: &Source,
        data_dir: &Path,
        progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<PathBuf, FetchError> {
        source.check_public(data_dir)?;
        let folder = source.folder(data_dir);
        let path = folder.join(source.file_name);
        let (part, kept) =
            (path.with_added_extension("part"), path.with_added_extension("unverified"));
        let write_error = |cause| FetchError::Write { path: path.clone(), cause };
        fs::create_dir_all(&folder).map_err(write_error)?;

        if !kept.exists() {
            let mut options = OpenOptions::new();
            let file = options.create(true).write(true).open(&part).map_err(write_error)?;
            if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
                return Err(FetchError::Busy { path: part });
            }
            self.transfer(source, &path, &file, progress)?;
            file.sync_all().and_then(|()| fs::rename(&part, &kept)).map_err(write_error)?;
        }
        if !self.accept_mismatch
            && let Err(problem) = verify(source, &kept)
        {
            return Err(FetchError::Mismatch {
                problem,
                kept,
                dataset: source.dataset.name(),
                data_dir: data_dir.to_owned(),
            });
        }
        fs::rename(&kept, &path).map_err(write_error)?;
        Ok(path)
    }

    /// Adds to `file` the bytes that it lacks.
    fn transfer(
        &self,
        source: &Source,
        path: &Path,
        mut file: &File,
        progress: &mut dyn FnMut(u64, Option<u64>),
    ) -> Result<(), FetchError> {
        let url = self.url(source);
        let write_error = |cause| FetchError::Write { path: path.to_owned(), cause };
        let failed =
            |cause: String| FetchError::Transfer { url: url.clone(), cause, path: path.to_owned() };
        let patience = Some(self.patience);
        let config = ureq::Agent::config_builder().http_status_as_error(false);
        let agent =
            config.timeout_connect(patience).timeout_recv_response(patience).build().new_agent();

        let mut done = file.seek(SeekFrom::End(0)).map_err(write_error)?;
        let mut request = agent.get(&url);
        if done > 0 {
            request = request.header("Range", format!("bytes={done}-"));
        }
        let response = request.call().map_err(|cause| failed(cause.to_string()))?;
        let range = response.headers().get("Content-Range").and_then(|value| value.to_str().ok());
        match response.status() {
            // The server does not do ranges, and sends everything.
            StatusCode::OK => {
                file.set_len(0).and_then(|()| file.rewind()).map_err(write_error)?;
                done = 0;
            }
            StatusCode::PARTIAL_CONTENT
                if range.is_some_and(|range| range.starts_with(&format!("bytes {done}-"))) => {}
            // Nothing is missing. If the part is too long instead, the check will say so.
            StatusCode::RANGE_NOT_SATISFIABLE if done > 0 => return Ok(()),
            status => return Err(failed(format!("the server answered {status}"))),
        }

        let total = response.body().content_length().map(|rest| done + rest);
        let chunks = in_background(response.into_body().into_reader());
        loop {
            progress(done, total);
            let chunk = chunks.recv_timeout(self.patience);
            let chunk = chunk.map_err(|_| failed("the server has stopped sending".to_owned()))?;
            let chunk = chunk.map_err(|cause| failed(cause.to_string()))?;
            if chunk.is_empty() {
                return Ok(());
            }
            file.write_all(&chunk).map_err(write_error)?;
            done += chunk.len() as u64;
        }
    }
}

/// Reads on another thread until the receiver is dropped. ureq can limit the time of a whole body,
/// which no limit suits, but not that of a silence.
fn in_background(mut body: impl Read + Send + 'static) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while sender.send(body.read(&mut buffer).map(|count| buffer[..count].to_vec())).is_ok() {}
    });
    receiver
}

/// Says what is wrong with a downloaded file, if anything is.
fn verify(source: &Source, path: &Path) -> Result<(), String> {
    let unpacked = || {
        with_unpacked(path, source.unpacked_name, |bytes, packing| match packing {
            Packing::Packed => digest::<sha2::Sha256>(bytes),
            Packing::Plain => Err(io::Error::other("it is not an archive")),
        })?
    };
    let (kind, found, expected) = match source.checksum {
        Checksum::Md5(sum) => ("MD5", File::open(path).and_then(digest::<md5::Md5>), Some(sum)),
        Checksum::UnpackedSha256(sum) => ("unpacked SHA-256", unpacked(), Some(sum)),
        Checksum::Unknown => ("", unpacked(), None),
    };
    let found = found.map_err(|cause| format!("it cannot be unpacked ({cause})"))?;
    match expected {
        Some(expected) if expected != found => Err(format!(
            "its {kind} is {found}, not {expected} (a checksum quoted from other projects, which \
             may itself be out of date)"
        )),
        _ => Ok(()),
    }
}

fn digest<D: Digest>(mut bytes: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), vec![0; 1 << 16]);
    loop {
        match bytes.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            count => hasher.update(&buffer[..count]),
        }
    }
}
