//! A file server on loopback that can misbehave as real ones do.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Default)]
pub struct Behaviour {
    /// What is served at every path. With none, the answer is 404.
    pub file: Option<Vec<u8>>,
    pub ignores_ranges: bool,
    /// Hangs up after this many bytes of the next answer.
    pub drops_after: Option<usize>,
    /// If set, connections are put here and not closed, so that the client waits for more.
    pub kept_open: Option<Vec<TcpStream>>,
    /// The path and first byte of each request so far.
    pub requests: Vec<(String, usize)>,
}

pub struct Server {
    address: SocketAddr,
    behaviour: Arc<Mutex<Behaviour>>,
}

impl Server {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), behaviour: Arc::default() };
        let behaviour = Arc::clone(&server.behaviour);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that hangs up early is the client's business.
                let _ = answer(stream, &mut behaviour.lock().unwrap());
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }
}

fn answer(mut stream: TcpStream, behaviour: &mut Behaviour) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let range = head.iter().find_map(|line| {
        line.to_lowercase().strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
    });
    behaviour.requests.push((head[0].split(' ').nth(1).unwrap().to_owned(), range.unwrap_or(0)));

    let (status, body) = match (&behaviour.file, range.filter(|_| !behaviour.ignores_ranges)) {
        (None, _) => ("404 Not Found".to_owned(), &[][..]),
        (Some(file), None) => ("200 OK".to_owned(), &file[..]),
        (Some(file), Some(start)) if start >= file.len() => {
            ("416 Range Not Satisfiable".to_owned(), &[][..])
        }
        (Some(file), Some(start)) => {
            let range = format!("bytes {start}-{}/{}", file.len() - 1, file.len());
            (format!("206 Partial Content\r\nContent-Range: {range}"), &file[start..])
        }
    };
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body[..behaviour.drops_after.take().unwrap_or(body.len())])?;
    if let Some(kept_open) = &mut behaviour.kept_open {
        kept_open.push(stream);
    }
    Ok(())
}
