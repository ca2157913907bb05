//! A bucket in memory, each of whose requests can be failed or held back.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Served,
    /// It never reaches the store.
    Refused,
    /// It is carried out, and its answer is lost.
    Unanswered,
}

/// Gets a request's number, from 0, and may block.
type Judge = Arc<dyn Fn(usize) -> Fate + Send + Sync>;

#[derive(Clone)]
pub struct Client {
    objects: InMemory,
    judge: Judge,
    requests: Arc<AtomicUsize>,
    /// The URL of the output through this client.
    pub out: PathBuf,
}

fn lost() -> object_store::Error {
    object_store::Error::Generic { store: "memory", source: "the connection was lost".into() }
}

impl Client {
    /// Clones of `objects` share them. Each thread has a bucket's name for each `way`, which the next client takes over.
    pub fn new(objects: &InMemory, way: usize, judge: impl Fn(usize) -> Fate + Send + Sync + 'static) -> Self {
        let thread: String =
            format!("{:?}", std::thread::current().id()).chars().filter(char::is_ascii_digit).collect();
        let bucket = format!("s3://memory-{thread}-{way}");
        let out = format!("{bucket}/out").into();
        let client = Self { objects: objects.clone(), judge: Arc::new(judge), requests: Arc::default(), out };
        shardmill_base::remote::serve_from(&bucket, Arc::new(client.clone())).unwrap();
        client
    }

    pub fn sound(objects: &InMemory) -> Self {
        Self::new(objects, 0, |_| Fate::Served)
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    async fn request<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match (self.judge)(self.requests.fetch_add(1, Ordering::SeqCst)) {
            Fate::Served => work.await,
            Fate::Refused => Err(lost()),
            Fate::Unanswered => {
                _ = work.await;
                Err(lost())
            }
        }
    }
}

/// The objects of the output, by their paths from it.
pub fn tree_of(objects: &InMemory) -> BTreeMap<String, Vec<u8>> {
    let read = async {
        let mut tree = BTreeMap::new();
        for meta in objects.list(None).try_collect::<Vec<_>>().await? {
            let bytes = objects.get(&meta.location).await?.bytes().await?;
            tree.insert(meta.location.as_ref().strip_prefix("out/").unwrap().to_owned(), bytes.to_vec());
        }
        Result::<_>::Ok(tree)
    };
    shardmill_base::remote::runtime().unwrap().block_on(read).unwrap()
}

pub fn uploaded(tree: BTreeMap<String, Vec<u8>>) -> InMemory {
    let objects = InMemory::new();
    for (name, bytes) in tree {
        let path = Path::parse(format!("out/{name}")).unwrap();
        objects.put(&path, bytes.into()).now_or_never().unwrap().unwrap();
    }
    objects
}

#[async_trait]
impl ObjectStore for Client {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.request(self.objects.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.request(self.objects.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(self.objects.get_opts(path, options)).await
    }

    /// One request for each, as in Azure, so that a kill can come between two.
    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let client = self.clone();
        let delete = move |path: Path| {
            let client = client.clone();
            async move { client.request(client.objects.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let client = self.clone();
        let prefix = prefix.cloned();
        let listing = async move {
            let listed = client.request(async { client.objects.list(prefix.as_ref()).try_collect::<Vec<_>>().await });
            listed.await.map(|listed| stream::iter(listed).map(Ok))
        };
        listing.into_stream().try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request(self.objects.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.request(self.objects.copy_opts(from, to, options)).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.out.fmt(formatter)
    }
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.out.display().fmt(formatter)
    }
}
