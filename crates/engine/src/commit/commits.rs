//! Runs one commit at a time, on a thread of its own or in the caller's.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;

use super::checkpointer::{Checkpointer, Commit};
use crate::error::Error;

pub(crate) enum Commits {
    Inline(Box<Checkpointer>),
    Background(Background),
}

pub(crate) struct Background {
    commits: Option<Sender<Commit>>,
    results: Receiver<Result<(), Error>>,
    thread: Option<JoinHandle<()>>,
    is_busy: bool,
}

impl Commits {
    pub fn start(mut checkpointer: Checkpointer, in_background: bool) -> Result<Self, Error> {
        if !in_background {
            return Ok(Self::Inline(Box::new(checkpointer)));
        }
        let (commits, inbox) = channel::<Commit>();
        let (outbox, results) = channel();
        let work = move || inbox.iter().for_each(|commit| drop(outbox.send(checkpointer.commit(commit))));
        let thread = std::thread::Builder::new().name("commit".to_owned()).spawn(work);
        let thread = thread.map_err(|error| Error::Threads(error.to_string()))?;
        Ok(Self::Background(Background {
            commits: Some(commits),
            results,
            thread: Some(thread),
            is_busy: false,
        }))
    }

    /// Whether the last commit is over. Fails if it failed.
    pub fn is_ready(&mut self, wait: bool) -> Result<bool, Error> {
        let Self::Background(background @ Background { is_busy: true, .. }) = self else { return Ok(true) };
        let result = if wait {
            background.results.recv().map_err(TryRecvError::from)
        } else {
            background.results.try_recv()
        };
        match result {
            Ok(result) => {
                background.is_busy = false;
                result.map(|()| true)
            }
            Err(TryRecvError::Empty) => Ok(false),
            Err(TryRecvError::Disconnected) => Err(Error::Threads("the commit thread has died".to_owned())),
        }
    }

    /// Call only when ready.
    pub fn submit(&mut self, commit: Commit) -> Result<(), Error> {
        match self {
            Self::Inline(checkpointer) => checkpointer.commit(commit),
            Self::Background(background) => {
                background.is_busy = true;
                if let Some(commits) = &background.commits {
                    // If the thread is gone, `is_ready` reports it.
                    drop(commits.send(commit));
                }
                Ok(())
            }
        }
    }
}

/// The state folder stays locked until its last write is over.
impl Drop for Background {
    fn drop(&mut self) {
        self.commits = None;
        if let Some(thread) = self.thread.take() {
            drop(thread.join());
        }
    }
}
