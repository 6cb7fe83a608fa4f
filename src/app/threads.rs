//! The threads of `serve`, beside the main one and the leader's.

use std::io;
use std::num::NonZero;

use tokio::runtime::{Builder, Handle, Runtime};

/// A Pod without a CPU limit sees every core of its node, and each thread has a heap of its own.
const MOST_IN_A_POOL: usize = 4;

/// A thread that lasts as long as the process. It is cheaper than a pool, whose threads wake each
/// other for every task.
pub fn single(name: &str) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let drive = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name(name.into()).spawn(drive)?;
    Ok(handle)
}

/// Runs `work` with a thread for each core, up to a limit. Dropping the future stops all of its tasks.
pub async fn in_pool(
    name: &str,
    work: impl Future<Output = anyhow::Result<()>> + Send + 'static,
) -> anyhow::Result<()> {
    /// Dropping a runtime would block, which a task may not do.
    struct Pool(Option<Runtime>);
    impl Drop for Pool {
        fn drop(&mut self) {
            if let Some(runtime) = self.0.take() {
                runtime.shutdown_background();
            }
        }
    }
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_IN_A_POOL);
    let runtime = Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(name)
        .enable_all()
        .build()?;
    let task = runtime.spawn(work);
    let _pool = Pool(Some(runtime));
    task.await?
}
