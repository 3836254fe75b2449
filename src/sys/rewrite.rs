//! Rewrites a closed file in place.
//!
//! A rename would need free space, and would lose the writes of anyone who had just looked up the
//! old file. So we take a write lease, which makes every new `open` wait until the file is whole
//! again. The price is that an `open` with `O_NONBLOCK` fails meanwhile. After a kill, the marker
//! lets a later run finish each step.

use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, openat};
use nix::libc;
use nix::sys::stat::{Mode, futimens};
use nix::sys::time::TimeSpec;

use super::journal::journal_name;
use super::marker::{Head, LENGTH, Marker, Phase};
use super::{Dir, File, Interrupted, PathFd, Rewrite, Stat};
use crate::bound::Notice;

/// A file that no one else has open, or can open until this is dropped.
pub struct Leased<'a> {
    /// Where its journal is kept.
    dir: &'a Dir,
    pub file: File,
    /// As it was when the lease began.
    pub stat: Stat,
}

impl<'a> Leased<'a> {
    /// Fails with `WouldBlock` if someone has the file open.
    pub fn take(dir: &'a Dir, node: &PathFd) -> io::Result<Leased<'a>> {
        let file = node.open_to_write()?;
        file.lease(libc::F_WRLCK)?;
        Ok(Leased {
            dir,
            stat: file.stat()?,
            file,
        })
    }

    /// Shortens the file to `size`, in one step that a kill cannot split.
    pub fn truncate(&mut self, size: u64) -> io::Result<()> {
        self.file.0.set_len(size)?;
        self.stat.size = size;
        self.stat.allocated = self.file.stat()?.allocated;
        self.restore_metadata()
    }

    /// Whether [`Leased::keep_tail`] can be used: the notice needs less room than the head had.
    pub fn has_room_for(&self, notice: Notice, tail: &[u8]) -> bool {
        ((notice.bytes().len() + tail.len()) as u64) < self.stat.size
    }

    /// Makes the file `notice` and `tail`, which is its own end. Needs no free space.
    ///
    /// `marked` is called once the marker is in place, and before any text moves.
    pub fn keep_tail(
        &self,
        notice: Notice,
        tail: &[u8],
        marked: impl FnOnce(Rewrite),
    ) -> io::Result<()> {
        let marker = Marker::new(Phase::Moving, Head::Notice(notice), tail, self.stat.size)?;
        if self.stat.allocated < self.stat.size {
            // The tail may move into a hole, which needs free blocks. So first free the text that
            // goes anyway, and go on only if that made room. We write the notice before that, and
            // keep the newline before the tail, so that a kill here leaves a valid cut log.
            let _ = self.write(0, notice.bytes());
            let _ = self
                .file
                .punch(marker.start()..marker.start() + marker.gap - 1);
            match self.file.allocate(
                FallocateFlags::FALLOC_FL_KEEP_SIZE,
                0..marker.end().min(2 * self.stat.block),
            ) {
                Err(error) if is_full(&error) => return Err(error),
                _ => {}
            }
        }
        self.write(0, &marker.encode())?;
        marked(Rewrite::new(marker, notice.bytes(), tail));
        self.complete(marker, notice.bytes(), tail)
    }

    /// Makes the file `content`, by way of a journal beside it. `marked` is as above.
    pub fn replace(&self, content: &[u8], marked: impl FnOnce(Rewrite)) -> io::Result<()> {
        let padded;
        let content = if content.len() > LENGTH {
            content
        } else {
            padded = [content, &[b'\n'; LENGTH]].concat();
            &padded
        };
        let (head, body) = content.split_at(LENGTH);
        let size = self.stat.size.max(content.len() as u64 + 1);
        let marker = Marker::new(Phase::Filling, Head::Journal, body, size)?;
        let prepared = self
            .write_journal(content)
            .and_then(|()| self.make_room(marker.end() + 1));
        if prepared.is_err() {
            self.drop_journal();
            return prepared;
        }
        self.write(0, &marker.encode())?;
        marked(Rewrite::new(marker, head, body));
        self.complete(marker, head, body)
    }

    /// Finishes a rewrite. What was appended since stays behind the body. With `leaves_gap`, the
    /// gap stays too: the next cut will drop it, with all that comes before it.
    pub fn resume(&self, found: Interrupted, leaves_gap: bool) -> io::Result<()> {
        let Interrupted {
            marker,
            head,
            mut body,
            appended,
        } = found;
        if appended == self.stat.size && appended > marker.end() {
            return self.complete(marker, &head, &body);
        }
        self.place(marker, &body)?;
        if appended == marker.end() || leaves_gap {
            return self.conclude(marker, &head);
        }
        body.extend(self.file.read(appended..self.stat.size)?);
        let marker = Marker::new(Phase::Moving, marker.head, &body, self.stat.size)?;
        self.write(0, &marker.encode())?;
        self.complete(marker, &head, &body)
    }

    fn complete(&self, marker: Marker, head: &[u8], body: &[u8]) -> io::Result<()> {
        self.place(marker, body)?;
        if self.file.read(marker.end()..marker.end() + 1)? != [0] {
            self.write(marker.end(), &[0])?;
        }
        self.write(0, &marker.in_phase(Phase::Cutting).encode())?;
        // The kernel ends the lease of a process that was frozen for long. Then someone may have
        // appended, and it is for `resume` to keep that.
        if self.file.stat()?.size != marker.end() + marker.gap {
            return Err(Errno::EAGAIN.into());
        }
        self.file.0.set_len(marker.end())?;
        self.conclude(marker, head)
    }

    /// Writes the body front to back. On a full volume, the bytes that have moved make room.
    fn place(&self, marker: Marker, body: &[u8]) -> io::Result<()> {
        let (mut done, mut step, mut freed_at) = (0, body.len(), None);
        while done < body.len() {
            let at = marker.start() + done as u64;
            match self
                .file
                .0
                .write_at(&body[done..body.len().min(done + step)], at)
            {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => done += count,
                Err(error) if is_full(&error) && freed_at.replace(done) != Some(done) => {
                    step = self.stat.block as usize;
                    self.file.punch(at..at + marker.gap)?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn conclude(&self, marker: Marker, head: &[u8]) -> io::Result<()> {
        self.write(0, head)?;
        if marker.head == Head::Journal {
            self.drop_journal();
        }
        self.restore_metadata()
    }

    /// A write clears setuid and setgid, and the time should stay that of the last real write.
    fn restore_metadata(&self) -> io::Result<()> {
        if self.stat.mode & 0o6000 != 0 {
            self.file
                .0
                .set_permissions(std::fs::Permissions::from_mode(self.stat.mode))?;
        }
        let nanos = self.stat.modified.0;
        let modified = TimeSpec::new(
            nanos.div_euclid(1_000_000_000),
            nanos.rem_euclid(1_000_000_000),
        );
        Ok(futimens(&self.file, &TimeSpec::UTIME_OMIT, &modified)?)
    }

    /// Makes sure that the first `length` bytes exist and have blocks. A file that must grow grows
    /// by newlines, so that a kill at this point leaves it valid.
    fn make_room(&self, length: u64) -> io::Result<()> {
        match self
            .file
            .allocate(FallocateFlags::FALLOC_FL_KEEP_SIZE, 0..length)
        {
            Err(error) if is_full(&error) => Err(error),
            _ => self.write(
                self.stat.size,
                &vec![b'\n'; length.saturating_sub(self.stat.size) as usize],
            ),
        }
    }

    fn write_journal(&self, content: &[u8]) -> io::Result<()> {
        self.drop_journal();
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let name = journal_name(self.stat.id);
        std::fs::File::from(openat(
            self.dir,
            &*name,
            flags,
            Mode::S_IRUSR | Mode::S_IWUSR,
        )?)
        .write_all(content)
    }

    /// If this fails, a later sweep removes the journal.
    fn drop_journal(&self) {
        let _ = self.dir.unlink(&journal_name(self.stat.id));
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.0.write_all_at(bytes, at)
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}
