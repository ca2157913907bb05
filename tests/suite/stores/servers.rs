//! Servers on loopback: moto's S3, a relay that drops connections, and small web servers.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const MOTO: [&str; 3] = ["moto[s3]==5.2.7", "flask", "flask-cors"];

pub struct Moto {
    child: Child,
    pub address: String,
}

impl Moto {
    /// Installs it on first use.
    pub fn start() -> Self {
        // Tests run side by side, and only one of them may install it.
        static INSTALLING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _alone = INSTALLING.lock();
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(MOTO[0]);
        if !home.join("installed").exists() {
            let run = |command: &mut Command| assert!(command.status().expect("the tests need Python 3").success());
            run(Command::new("python3").args(["-m", "venv"]).arg(&home));
            run(Command::new(home.join("bin/python"))
                .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
                .args(MOTO));
            std::fs::write(home.join("installed"), "").unwrap();
        }
        let mut command = Command::new(home.join("bin/python"));
        command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.split_once("Running on http://")?.1.trim().to_owned())).unwrap();
        std::thread::spawn(move || log.count());
        Self { child, address }
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) {
        let mut server = TcpStream::connect(&self.address).unwrap();
        let mut answer = String::new();
        let signed = "Authorization: AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=0";
        let head = format!(
            "{method} /{path} HTTP/1.1\r\nHost: {}\r\n{signed}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            self.address,
            body.len()
        );
        server.write_all(&[head.as_bytes(), body].concat()).unwrap();
        server.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.1 20"), "{answer}");
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn serve(answer: impl Fn(usize, TcpStream) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let answer = Arc::new(answer);
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for (turn, client) in listener.incoming().map_while(Result::ok).enumerate() {
            let answer = answer.clone();
            std::thread::spawn(move || answer(turn, client));
        }
    });
    address
}

/// Cuts every 97th connection before its answer, and every 101st part of the way through.
pub fn flaky_relay(to: String, dropped: Arc<AtomicUsize>) -> String {
    serve(move |turn, client| {
        let server = TcpStream::connect(&to).unwrap();
        let most = if turn % 97 == 0 {
            0
        } else if turn % 101 == 0 {
            700
        } else {
            u64::MAX
        };
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &client, &mut &server));
            let sent = std::io::copy(&mut (&server).take(most), &mut &client);
            dropped.fetch_add(usize::from(sent.is_ok_and(|sent| sent == most)), Ordering::SeqCst);
            _ = client.shutdown(Shutdown::Both);
        });
    })
}

/// Serves a folder to requests that hold `password`, and adds up the bytes that it sends.
pub fn web_server(folder: PathBuf, password: &'static str, sends_ranges: bool, sent: Arc<AtomicUsize>) -> String {
    serve(move |_, mut client| {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(name) = head.first().and_then(|line| line.split([' ', '?']).nth(1)) else { return };
        let file = std::fs::read(folder.join(&name[1..]));
        let range =
            head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-')).filter(|_| sends_ranges);
        let (status, body) = match (file, range) {
            _ if !head.concat().contains(password) => ("403 Forbidden".to_owned(), head.concat().into_bytes()),
            (Err(_), _) => ("404 Not Found".to_owned(), Vec::new()),
            (Ok(file), None) => ("200 OK".to_owned(), file),
            (Ok(file), Some((first, last))) => {
                let part = file[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
                (format!("206 Partial Content\r\nContent-Range: bytes {first}-{last}/{}", file.len()), part)
            }
        };
        sent.fetch_add(body.len(), Ordering::SeqCst);
        _ = client.write_all(
            &[
                format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nETag: \"1\"\r\nConnection: close\r\n\r\n",
                    body.len()
                )
                .as_bytes(),
                &body,
            ]
            .concat(),
        );
    })
}

pub struct Request {
    /// The path and the query.
    pub target: String,
    /// The first and the last byte that it asks for.
    pub range: Option<(usize, usize)>,
    /// Its lines up to the body.
    pub head: String,
}

/// Sends the bytes that `answer` gives for each request, and closes the connection. Returns its URL.
pub fn scripted(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> String {
    let address = serve(move |_, mut client| {
        let head: Vec<String> =
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
        let range = head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
        let range = range.map(|(first, last)| (first.parse().unwrap(), last.parse().unwrap()));
        _ = client.write_all(&answer(&Request { target: target.to_owned(), range, head: head.join("\n") }));
    });
    format!("http://{address}")
}

pub fn reply(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n{headers}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}
